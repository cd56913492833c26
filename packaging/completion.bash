# shellcheck shell=bash
# Completes profctl and profd. Commands, options and their values are read from --help.

# Offers the lines of its input that start with $1. Processes choose their names, hence the quoting.
_profd_offer() {
    local line
    while IFS= read -r line; do
        [[ $line ]] && printf -v line %q "$line"
        [[ $line && $line == "$1"* ]] && COMPREPLY+=("$line")
    done
    return 0
}

# The words of a description's list, such as "Which time: cpu (the default), offcpu or wall".
_profd_choices() {
    sed -E 's/ \([^)]*\)//g; s/ or /, /; s/^[^,]* ([^ ,]+,)/\1/; s/, /\n/g' <<<"$1"
}

# Arguments: the word so far, then an option's name, placeholder and description.
_profd_values() {
    case $2:$3 in
    *cgroup:*) cd /sys/fs/cgroup && compgen -d -- "${1#/}" | sed 's|^|/|' ;;
    *:PID) compgen -G '/proc/[0-9]*' | cut -d / -f 3 ;;
    *:TID) compgen -G '/proc/[0-9]*/task/*' | cut -d / -f 5 ;;
    --comm:*) sort -u /proc/[0-9]*/comm ;;
    *:UNIT) systemctl list-units --type=service,scope --plain --no-legend | cut -d ' ' -f 1 ;;
    *:WHAT | *:KIND | *:FORMAT | *:COST) _profd_choices "$4" ;;
    *) LC_ALL=C grep -oE '[a-z]+' <<<"$3" ;;
    esac
}

# Arguments: a help text, an option, the word so far. Fails unless the option takes a value.
_profd_complete_value() {
    local row form='^  ((-.), )?(--[a-z-]+)[= ]([^ ]+) +(.*)'
    while IFS= read -r row; do
        [[ $row =~ $form ]] || continue
        local found=("${BASH_REMATCH[@]:2}")
        [[ $2 && ($2 == "${found[0]}" || $2 == "${found[1]}") ]] || continue
        if [[ ${found[2]} =~ ^(FILE|PATH|DIR) && $2 != *cgroup ]]; then
            compopt -o default
        else
            _profd_offer "$3" < <(_profd_values "$3" "${found[@]:1}" 2>/dev/null)
        fi
        return 0
    done <<<"$1"
    return 1
}

_profd_complete() {
    local program=${1/#\~\//$HOME/} word=$2 option=$3 before=("${COMP_WORDS[@]:1:COMP_CWORD-1}")
    local help commands command each
    COMPREPLY=()
    # Bash makes three words of --option=value.
    [[ $option == = ]] && option=${COMP_WORDS[COMP_CWORD - 2]}
    if [[ " ${before[*]} " == *" -- "* ]]; then
        compopt -o default
        [[ $option == -- ]] && _profd_offer "$word" < <(compgen -c -- "$word")
        return 0
    fi

    help=$("$program" --help 2>/dev/null)
    commands=$(sed -nE '/^Commands:/,/^$/s/^  ([a-z]+) .*/\1/p' <<<"$help")
    for each in "${before[@]}"; do
        [[ ! $command && $each && $'\n'$commands$'\n' == *$'\n'"$each"$'\n'* ]] && command=$each
    done
    # The options that may come before the command are all among those of list.
    [[ $commands ]] && help=$("$program" "${command:-list}" --help 2>/dev/null)

    if _profd_complete_value "$help" "$option" "$word"; then
        return 0
    elif [[ $commands && ! $command ]]; then
        [[ $word == -* ]] && commands=$'--help\n--version\n--socket\n--from'
        _profd_offer "$word" <<<"$commands"
    elif [[ $word != -* && $option == "$command" && $command == record ]]; then
        _profd_offer "$word" < <(sed -n 2p <<<"$help" | grep -oE '\| [a-z]+' | cut -c 3-)
    else
        _profd_offer "$word" < <(sed -nE 's/^  (-., )?(--[a-z-]+).*/\2/p' <<<"$help")
    fi
}

complete -F _profd_complete profctl profd
