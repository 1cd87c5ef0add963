#include <exception>
#include <new>

#include "src/command_line.h"
#include "src/commands/commands.h"
#include "src/log.h"
#include "trace/error.h"

int main(int argc, char** argv) {
  using namespace streamcheck;
  try {
    start_log(/*verbose=*/false);
    return run_command_line(argc, argv);
  } catch (const Error& error) {
    log_error(error.what(), error.hint());
  } catch (const std::bad_alloc&) {
    log_error("out of memory");
  } catch (const std::exception& error) {
    log_error(error.what());
  }
  return kBadUsageOrInput;
}
