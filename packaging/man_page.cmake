# cmake -DPROGRAM=... -DOUTPUT=... -P man_page.cmake writes the man page from the program's --help.
function(help_of result)
  execute_process(COMMAND "${PROGRAM}" ${ARGN} --help OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  # Its columns become paragraphs, which fit any width.
  string(REGEX REPLACE "\n  streamcheck " "\n.br\nstreamcheck " text "${text}")
  string(REGEX REPLACE "\n    +" "  " text "${text}")
  string(REGEX REPLACE "\n  ([^ \n]+( [^ \n]+)*)  +" "\n.TP\n.B \\1\n" text "${text}")
  string(REGEX REPLACE "\n+(Usage|Positionals|Options|Subcommands|Example):" "\n.PP\n\\1:" text "${text}")
  string(REGEX REPLACE "\n+" "\n" text "${text}")
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

help_of(overview)
set(page [[.TH STREAMCHECK 1
.nh
.ad l
.SH NAME
streamcheck - say why CUDA work did not overlap
.SH SYNOPSIS
streamcheck run [OPTIONS] COMMAND...
.br
streamcheck report --why-serialized [OPTIONS] [TRACE...]
]])
string(APPEND page ".SH DESCRIPTION\n${overview}.SH COMMANDS\n")
string(REGEX MATCHALL "\n.B [a-z]+" commands "${overview}")
foreach(command IN LISTS commands)
  string(REPLACE "\n.B " "" command "${command}")
  help_of(help ${command})
  string(APPEND page ".SS ${command}\n${help}")
endforeach()
string(APPEND page [[.SH ENVIRONMENT
.TP
.B STREAMCHECK_CUPTI
A libcupti.so to record with.
.TP
.B NO_COLOR
Plain text on a terminal.
.SH EXIT STATUS
0 is success, 1 a failed check, 2 bad usage or input. run exits as the program did.
.SH SEE ALSO
The manual in share/doc/streamcheck. Its commands.md has the variables that record without run.
]])
string(REPLACE "-" "\\-" page "${page}")
file(WRITE "${OUTPUT}" "${page}")
