#!/usr/bin/env bash
# Holds the manual to the product.
#
#   tests/manual/manual_test.sh readme|tutorial|guides|messages|links BUILD-FOLDER
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../../scripts/lib/common.sh"

(($# == 2)) || show_help
build=$2
home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT

# extract PAGE HEADING: writes out the files and commands that the page has before that heading.
extract() {
  grep -qxF "$2" "$root/$1" || die "$1 has no heading '$2'"
  awk -v last="$2" -f "$root/tests/manual/extract.awk" "$root/$1"
}

run_steps() { "$root/tests/support/as-outsider" "$build" "$home" bash -euxo pipefail steps.sh; }

# follow PAGE HEADING: does what the page says before that heading.
follow() {
  cd "$home" || return
  extract "$1" "$2"
  grep -q '^grep' steps.sh || die "$1 shows no output to check"
  ln -s "$build" build
  HOME=$home bash -e install.sh >/dev/null
  rm build
  run_steps
}

test_readme() { follow README.md '## Figures'; }

test_tutorial() { follow docs/tutorial.md '## Two nodes'; }

# The example that opens each guide. The guides assume the install that the tutorial makes.
test_guides() {
  local page
  cd "$home" || return
  cmake --install "$build" --prefix rfaas >/dev/null
  for page in docs/{functions,client,refs,c}.md; do
    rm -f steps.sh
    extract "$page" "$(grep -m1 '^## ' "$root/$page")"
    [[ -s steps.sh ]] || die "$page does not open with commands to run"
    run_steps
  done
}

# Each message in the first column of the page is in some program, but for what "…" stands for.
test_messages() {
  local piece pieces
  # shellcheck disable=SC2016
  mapfile -t pieces < <(grep -oP '^\| \K`[^|]*' "$root/docs/troubleshooting.md" |
    grep -oP '`[^`]+`' | tr -d '`' | sed 's/ *… */\n/g' | grep .)
  ((${#pieces[@]} > 0)) || die "the page lists no messages"
  strings "$build"/bin/{*_manager,rfaas} "$build"/libexec/rfaas/executor \
    "$build"/lib*/{,*/}librfaas.s[o] >"$home/strings"
  for piece in "${pieces[@]}"; do
    grep -qF -- "$piece" "$home/strings" || echo "no program says: $piece"
  done | (! grep .)
}

anchors_of() { sed -n 's/^#\+ //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'; }

# In the installed manual, every link leads to a file and a heading, and the README to every page.
test_links() {
  local page link file
  cmake --install "$build" --prefix "$home" >/dev/null
  cd "$home/share/doc/rfaas" || return
  [[ -f docs/tutorial.md ]] || die "the manual is not installed"
  for page in README.md docs/*.md docs/*/*.md; do
    [[ $page == README.md ]] || grep -qF "($page)" README.md || echo "README.md does not list $page"
    while read -r link; do
      file=$(dirname "$page")/${link%%#*}
      [[ $link != '#'* ]] || file=$page
      if [[ ! -e $file ]] || { [[ $link == *'#'* ]] && ! grep -qxF -- "${link#*#}" <(anchors_of "$file"); }; then
        echo "$page: nothing is at $link"
      fi
    done < <(grep -oP '\]\(\K(?!https?:)[^) ]+(?=\))' "$page")
  done | (! grep .)
}

"test_$1"
