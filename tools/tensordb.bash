# Completion for bash. The tool itself knows its commands and options, and the names in a store.
_tensordb() {
    local word words=("${COMP_WORDS[@]:0:COMP_CWORD}")
    words=("${words[@]/#\~\//$HOME/}")
    COMPREPLY=()
    while IFS= read -r word; do
        printf -v word %q "$word"
        COMPREPLY+=("$word")
    done < <("${words[0]}" --complete "${words[@]:1}" "$2" 2>/dev/null)
}
complete -o default -F _tensordb tensordb
