#include <exception>
#include <new>

#include "base/error.h"
#include "src/commands/command_line.h"
#include "src/commands/commands.h"
#include "src/terminal/log.h"

int main(int argc, char** argv) {
  using namespace streamcheck;
  try {
    start_log(/*verbose=*/false);
    return run_command_line(argc, argv);
  } catch (const Error& error) {
    log_error(error.what(), error.hint());
  } catch (const std::bad_alloc&) {
    log_error("out of memory", "choose a part of the run with --from and --to");
  } catch (const std::exception& error) {
    log_error(error.what());
  }
  return kBadUsageOrInput;
}
