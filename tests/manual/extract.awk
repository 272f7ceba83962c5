# Turns a page's fenced blocks, up to the heading `last`, into files in the working folder.
#
#   A block whose first line is a comment with a file's name   that file
#   An sh block                                                commands
#   A console block                                            commands after "$ ", and their output
#
# Commands go to steps.sh, each console command with a check of what it prints. Two kinds need the
# checkout: `cmake --install` goes to install.sh, and scripts/ is left out, since it runs this test.
# pip and the Python blocks are left to tests/python.

function command(line) {
  if (line ~ /^cmake --install /) print line >"install.sh"
  else if (line !~ /^(scripts\/|pip )/) print line >"steps.sh"
}

function quoted(text) {
  gsub(/'/, "'\\''", text)
  return "'" text "'"
}

$0 == last { exit }

/^```/ {
  inside = !inside
  kind = substr($0, 4)
  file = ""
  next
}

!inside { next }

kind == "python" { next }

kind == "sh" { command($0); next }

kind == "console" {
  if (/^\$ /) print "{ " substr($0, 3) "\n} >printed" >"steps.sh"
  else print "grep -qxF -- " quoted($0) " printed || { cat printed; exit 1; }" >"steps.sh"
  next
}

file == "" {
  if (!/^(\/\/|#) [A-Za-z_]+\.[a-z]+$/) {
    print FILENAME ":" FNR ": this block does not start with a file's name" >"/dev/stderr"
    exit 1
  }
  file = $2
}

{ print >file }
