# shellcheck shell=bash
# Bash completion for streamcheck. It reads --help, so it cannot go out of date.

_streamcheck() {
  local program=${COMP_WORDS[0]} command=${COMP_WORDS[1]} words=
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
  if ((COMP_CWORD == 1)); then
    words="--help --version $("$program" --help | sed -n '/^Subcommands/,/^$/s/^  \([a-z]\+\) .*/\1/p')"
  elif [[ $current == -* ]]; then
    words=$("$program" "$command" --help 2>/dev/null | grep -oE -- '--[a-z-]+' | sort -u)
  elif [[ $command == explain || $previous == --fail-on ]]; then
    words=$("$program" explain | sed -n 's/^  \([a-z-]\+\) .*/\1/p')
    [[ $command == explain ]] ||
      words+=" any-null-stream any-host-sync any-pageable-copy race possible-race"
  elif [[ $previous == --* ]]; then
    words=$("$program" "$command" --help 2>/dev/null |
      sed -n "s/.*$previous TEXT:{\([^}]*\)}.*/\1/p" | tr , ' ')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _streamcheck streamcheck
