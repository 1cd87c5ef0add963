#include "src/command_line.h"

#include <CLI/CLI.hpp>
#include <iostream>

#include "analyzer/wording.h"
#include "src/commands/commands.h"
#include "src/launch/probe.h"
#include "src/log.h"
#include "src/time_argument.h"
#include "trace/error.h"

namespace streamcheck {
namespace {

// Where the program's command begins in `streamcheck [-v] run [OPTIONS] [--] COMMAND...`, or argc.
// Everything from there on is the program's, however much it looks like an option of ours.
int start_of_program(const CLI::App& run, int argc, char** argv) {
  int at = 1;
  while (at < argc && argv[at][0] == '-') ++at;
  if (at == argc || argv[at] != run.get_name()) return argc;
  for (++at; at < argc && argv[at][0] == '-'; ++at) {
    if (argv[at] == std::string_view("--")) return at;
    const CLI::Option* option = run.get_option_no_throw(argv[at]);
    if (option != nullptr && option->get_expected_min() > 0) ++at;
  }
  return std::min(at, argc);
}

CLI::App* add_run(CLI::App& app, RunOptions& options) {
  CLI::App* run = app.add_subcommand(
      "run", "Record a program. Its input, output and exit status pass through.");
  run->add_option("-o,--output", options.output,
                  "The trace file; %n, %p, %h and %q{VAR} are expanded")
      ->type_name("FILE")
      ->capture_default_str();
  run->add_flag("-f,--force", options.force, "Overwrite the trace file");
  run->add_option("command", options.command, "The program and its arguments")->type_name("");
  run->footer("Example:\n  streamcheck run -o before.sqlite ./myapp --size 4096");
  return run;
}

CLI::App* add_report(CLI::App& app, ReportOptions& options) {
  CLI::App* report =
      app.add_subcommand("report", "Show what overlapped, and why the rest did not.");
  report
      ->add_option(
          "trace", options.traces,
          "streamcheck, Nsight Systems or PyTorch profiler traces (default: the newest here)")
      ->type_name("FILE");
  report->add_flag("--why-serialized", options.why_serialized,
                   "Name the causes and price their fixes");
  report->add_option("--format", options.format, "The output's format")
      ->check(CLI::IsMember({"text", "json"}))
      ->capture_default_str();
  report->add_option("-o,--output", options.output, "Write to this file")->type_name("FILE");
  report->add_flag("--all", options.all, "Do not cut lists short");
  report->add_flag("--exact", options.exact,
                   "Replay a very long run whole, and not a sample of it");
  const auto text_option = [&](const char* name, const char* type, const char* help, auto take) {
    report->add_option_function<std::string>(name, take, help)->type_name(type);
  };
  WindowRequest& window = options.window;
  text_option("--range", "NAME", "Only this NVTX range, and the work issued in it",
              [&](const std::string& name) { window.range = name; });
  text_option("--from", "TIME", "Start this long after the first operation, such as 1.5s",
              [&](const std::string& time) { window.from = parse_time(time); });
  text_option("--to", "TIME", "End this long after the first operation",
              [&](const std::string& time) { window.to = parse_time(time); });
  report->footer("Example:\n  streamcheck report --why-serialized --range step before.sqlite");
  return report;
}

void reject_unknown_command(const CLI::App& app, int argc, char** argv) {
  if (argc < 2 || argv[1][0] == '-') return;
  std::vector<std::string_view> known;
  for (const CLI::App* command : app.get_subcommands(nullptr))
    known.emplace_back(command->get_name());
  if (std::ranges::find(known, argv[1]) == known.end()) {
    throw Error("there is no command '" + std::string(argv[1]) + "'", suggest(argv[1], known));
  }
}

}  // namespace

int run_command_line(int argc, char** argv) {
  CLI::App app(
      "Says why CUDA work did not overlap, which line is to blame, and what fixing it gains.",
      "streamcheck");
  app.set_version_flag("--version", "streamcheck " STREAMCHECK_VERSION);
  app.add_flag_callback("-v,--verbose", [] { start_log(true); }, "Say more on stderr");
  app.footer("Example:\n  streamcheck run ./myapp\n  streamcheck report --why-serialized");
  app.require_subcommand(0, 1);

  RunOptions run_options;
  const CLI::App* run = add_run(app, run_options);
  ReportOptions report_options;
  const CLI::App* report = add_report(app, report_options);
  std::string cause;
  CLI::App* explain = app.add_subcommand("explain", "Describe a cause, or list them all.");
  explain->add_option("cause", cause, "A cause or a limit")->type_name("NAME");
  explain->footer("Example:\n  streamcheck explain null-stream");
  CLI::App* demo = app.add_subcommand(
      "demo", "Record an example and explain it; without a GPU, a stored recording.");
  demo->footer("Example:\n  streamcheck demo");

  bool probe = false;
  CLI::App* doctor =
      app.add_subcommand("doctor", "Check that this machine can record, and say how to mend it.");
  doctor->add_flag("--probe", probe)->group("");
  doctor->footer("Example:\n  streamcheck doctor");

  reject_unknown_command(app, argc, argv);
  const int ours = start_of_program(*run, argc, argv);
  try {
    app.parse(ours, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const std::string command =
        app.get_subcommands().empty() ? "" : app.get_subcommands().front()->get_name() + " ";
    throw Error(error.what(), "see streamcheck " + command + "--help");
  }

  if (*run) {
    run_options.command.assign(
        argv + ours + (ours < argc && argv[ours] == std::string_view("--") ? 1 : 0), argv + argc);
    return run_command(run_options);
  }
  if (*report) return report_command(report_options);
  if (*explain) return explain_command(cause);
  if (*demo) return demo_command();
  if (*doctor) return probe ? run_probe() : doctor_command();
  std::cerr << app.help();
  return kBadUsageOrInput;
}

}  // namespace streamcheck
