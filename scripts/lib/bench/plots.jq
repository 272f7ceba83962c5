# Makes the gnuplot script that draws a report's plots into the current folder.
include "samples";

def colours: {rfaas: "#c1272d", floor: "#555555", ucx: "#0072b2", libfabric: "#009e73", grpc: "#e69f00"};

def canvas($file; $height):
  "reset; set encoding utf8",
  "set terminal svg size 900,\($height) font 'sans-serif,13' background 'white' noenhanced",
  "set output '\($file).svg'",
  "set border 3 lc '#888888'; set tics nomirror textcolor '#222222'; set grid lc '#cccccc'";

# Takes [{title, style, points}]. One with no points is named in the key as failed.
def curves:
  (to_entries[] | "$curve\(.key) << END", (.value.points[] | join(" ")), "END"),
  "plot " + (to_entries | map(
    if .value.points == [] then "keyentry title '\(.value.title): failed' with \(.value.style)"
    else "$curve\(.key) title '\(.value.title)' with \(.value.style)" end) | join(", "));

def size_curves($transport; $contenders):
  [$contenders[] as $who | {
    title: (names[$who] + if $who == "libfabric" then ", mean" else "" end),
    style: "linespoints pt 7 ps 0.6 lw 2 lc '\(colours[$who])'\(if $who == "floor" then " dt 2" else "" end)",
    points: [variants("sizes")[] as $variant | ($variant | split(" ")) as [$of, $size] | select($of == $transport)
      | of("sizes"; $variant; $who) | middle(if $who == "libfabric" then "mean_us" else "median_us" end)
      | values | [$size, .]]}];

def sizes:
  select(ran("sizes")) | canvas("sizes"; 400),
  "set logscale xy; set key top left reverse Left; set xlabel 'Payload, each way'; set ylabel 'Round trip (µs)'",
  "set xrange [4:2**21]; unset mxtics",
  "set xtics (\([variants("sizes")[] | split(" ")[1] | tonumber] | unique | map("'\(bytes)' \(.)") | join(", ")))",
  "set multiplot layout 1,2",
  "set title 'Shared memory'", (size_curves("shm"; ["rfaas", "ucx", "libfabric"]) | curves),
  "set title 'TCP'", (size_curves("tcp"; ["rfaas", "floor", "ucx", "grpc"]) | curves),
  "unset multiplot";

def distribution:
  select(ran("distribution")) | canvas("distribution"; 420),
  "set logscale xy; set xrange [1:1e-4]; unset mxtics; set key outside right top reverse Left",
  "set xtics ('least' 1, '50%%' 0.5, '90%%' 0.1, '99%%' 1e-2, '99.9%%' 1e-3, '99.99%%' 1e-4)",
  "set xlabel 'Percentile, of all rounds together'; set ylabel 'Round trip of 8 bytes (µs)'",
  ([(["grpc", "gRPC", colours.grpc, 1], ["tcp", "Hot call, tcp", "#0072b2", 1], ["socket", "Socket floor", "#0072b2", 2],
     ["warm", "Warm call, shm", "#009e73", 1], ["futex", "Futex floor", "#009e73", 2],
     ["hot", "Hot call, shm", colours.rfaas, 1], ["spin", "Spin floor", colours.rfaas, 2]) as [$who, $title, $colour, $dashes]
    | {title: $title, style: "lines lw 2 lc '\($colour)' dt \($dashes)",
       points: (if of("distribution"; "rounds"; $who) | any(.failed) then []
                else of("distribution"; "all"; $who)[0].result.percentiles // [] end)}] | curves);

# The totals differ a thousandfold, so each bar shows shares and has its total beside it.
def cold:
  [cold_starts[] as [$case, $variant, $name] | emulated($case) as $note | of($case; $variant; "rfaas") | select(. != [])
   | {name: ($name + $note), total: middle("median_us"), parts: [cold_parts[] as $part | middle("\($part)_median_us") // 0]}]
  | select(any(.total)) | canvas("cold"; 130 + 32 * length),
    "unset grid; set xrange [0:100]; set yrange [\(length - 0.4):-0.6]; set y2range [\(length - 0.4):-0.6]",
    "set xtics ('0' 0, '25%%' 25, '50%%' 50, '75%%' 75, '100%%' 100); set xlabel 'Share of the time from asking for the lease to holding its first result'",
    "set key above reverse Left; set style fill solid noborder",
    "set ytics scale 0 (\(to_entries | map("'\(.value.name)' \(.key)") | join(", ")))",
    "set y2tics scale 0 (\(to_entries | map("'\(.value.total | if . then time else "failed" end)' \(.key)") | join(", ")))",
    ([range(cold_parts | length) as $part | {
      title: cold_parts[$part],
      style: "boxxyerror lc '\(["#555555", "#0072b2", "#e69f00", "#009e73", "#c1272d", "#bbbbbb"][$part])'",
      points: [to_entries[] | select(.value.total) | .key as $line | .value.parts | (100 / add) as $scale
        | [((.[:$part] | add // 0) + .[$part] / 2) * $scale, $line, .[$part] / 2 * $scale, 0.35]]}] | curves);

map(void_if_awake | add_other_part) | sizes, distribution, cold
