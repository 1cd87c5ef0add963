#include "src/report/html/html.h"

#include "base/text.h"
#include "embedded/page.h"
#include "src/report/text/text.h"
#include "src/report/words/words.h"

namespace streamcheck {
namespace {

std::string_view part(std::string_view name) {
  return std::ranges::find(embedded::kPage, name, &embedded::page::File::name)->text;
}

Json finding_json(const Report& report, const Finding& finding) {
  constexpr std::size_t kMostSites = 3;
  return {{"cause", finding.cause},
          {"headline", remark_text(finding.advice.headline)},
          {"saves", saving_text(report, finding)},
          {"host", host_text(finding.advice.host)},
          {"evidence", evidence_text(finding.advice.evidence)},
          {"safety", safety_text(finding)},
          {"fix", finding.advice.fix},
          {"check", finding.advice.check},
          {"victim", finding.victim ? Json(finding.victim.value) : Json()},
          {"sites", array_of(finding.sites | std::views::take(kMostSites), [&](const SiteUse& use) {
             const Site& site = report.trace.sites[use.site];
             return Json{{"place", site_text(site)}, {"source", site.source}};
           })}};
}

}  // namespace

std::string html_report(const Report& report) {
  const Diagnosis& diagnosis = *report.diagnosis;
  const Blame blame(*report.model);
  std::vector<WorkId> victims;
  Json findings = Json::array();
  for (const bool decisive : {true, false}) {
    for (const Finding& finding : diagnosis.findings) {
      if (finding.sets_verdict() != decisive) continue;
      if (finding.victim) victims.push_back(finding.victim);
      findings.push_back(finding_json(report, finding));
    }
  }
  Json notes = report.warnings;
  if (report.window.folded)
    notes.push_back("The timeline joins stretches end to end: " + fold_text(report));
  for (const Doubt& doubt : diagnosis.doubts) notes.push_back("Doubt: " + doubt.text);
  for (const std::string& line : loops_text(report)) notes.push_back(line);
  for (const NotChecked& skipped : diagnosis.not_checked)
    notes.push_back("Not checked: " + std::string(skipped.cause) + ": " +
                    std::string(skipped.reason));
  const Limit& limit = diagnosis.limits.front();
  const Json data{
      {"title", title_text(report)},
      {"verdict", verdict_text(report)},
      {"serialized", diagnosis.serialized},
      {"limit", (diagnosis.serialized ? "After these fixes, the limit is " : "The limit is ") +
                    std::string(limit.cause) + ": " + limit_text(limit)},
      {"findings", findings},
      {"notes", notes},
      {"timeline", page_timeline(report, blame, victims)}};

  // With no `<`, nothing in the data can end its element or begin a comment.
  std::string text;
  for (const char letter : json_text(data, -1)) letter == '<' ? text += "\\u003c" : text += letter;
  std::string page(part("page"));
  // From the last to the first, so that what is put in is never searched.
  for (const auto& [mark, content] :
       {std::pair<std::string_view, std::string>(
            "/*script*/", std::string(part("timeline")) + std::string(part("controls"))),
        {"/*data*/", text},
        {"/*style*/", std::string(part("style"))}}) {
    page.replace(page.find(mark), mark.size(), content);
  }
  return page;
}

}  // namespace streamcheck
