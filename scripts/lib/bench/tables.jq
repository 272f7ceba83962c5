# Makes the Markdown of a report. A table has rows only for the cases that ran.
include "samples";

def row: "| " + join(" | ") + " |";
def table($title; $heads; rows):
  [rows] | select(length > 0) | "### \($title)\n", ($heads | row), "|" + "---|" * ($heads | length), (.[] | row), "";
def plot($file; $text): "![\($text)](\($plots)\($file).svg)\n";

def shown($key; form): middle($key) | if . == null then "failed" else form end;
def spread:
  if length == 0 then "failed" elif length == 1 then .[0] | short
  else "\(median | short) (\(quantile(0.25) | short) to \(quantile(0.75) | short))" end;

def at_most($limit): {text: "at most \($limit)", most: $limit};
def at_least($limit): {text: "at least \($limit)", least: $limit};
def below($limit): {text: "below \($limit)", below: $limit};
def above($limit): {text: "above \($limit)", above: $limit};

# Takes figures. There is no verdict unless most of the samples, which are given, succeeded.
def verdict($target; $samples):
  if . == [] or ($samples | map(select(.failed)) | unique_by(.round) | length) * 2 >= ($samples | unique_by(.round) | length)
  then "**failed**"
  elif median | . <= ($target.most // infinite) and . < ($target.below // infinite)
                and . >= ($target.least // 0) and . > ($target.above // -1)
  then "yes" else "**no**" end;

def compare($name; $case; $variant; $who; $beside; $key; $target):
  of($case; $variant; "rfaas") as $ours | of($case; $variant; $who) as $theirs | select($ours != [])
  | (pairs($ours; $theirs; $key) | steady_if_enough) as $pairs
  | def form: if $key == "calls_per_second" then rate else time end;
    def side(figure; $all): if $pairs == [] then $all | shown($key; form) else $pairs | map(figure) | median | form end;
  [$name + emulated($case), side(.ours; $ours), "\($beside): \(side(.theirs; $theirs))", ($pairs | map(.ratio) | spread),
   "\($pairs | length) of \($ours | length)"]
  + if $target then [$target.text, ($pairs | map(.ratio) | verdict($target; $ours + $theirs))] else [] end;
def compare($name; $case; $who; $beside; $target): compare($name; $case; ""; $who; $beside; "median_us"; $target);

def tail_row:
  of("hot-shm"; ""; "rfaas") | select(. != []) | . as $samples
  | map(.result | values | .p99_us / .median_us) as $ratios
  | ["The same, p99", shown("p99_us"; time), "its median", ($ratios | spread), "\($ratios | length) of \(length)",
     "at most 3", ($ratios | verdict(at_most(3); $samples))];

def limit($name; $key; form; $target; $text):
  select(. != []) | . as $samples | [$name, shown($key; form), "", "", "", $text, (figures($key) | verdict($target; $samples))];

# The transport on which it is largest.
def largest($who; $key):
  map(select(.who == $who)) | group_by(.variant) | max_by(middle($key) // infinite) // [];

def targets: table("Targets"; ["Case", "rFaaS", "Beside", "Ratio", "Rounds", "Target", "Met"];
  compare("Hot 8 B call, `shm`"; "hot-shm"; "floor"; "spin floor"; at_most(1.75)),
  compare("The same"; "hot-shm"; "ucx"; "UCX"; below(1)),
  tail_row,
  compare("Warm 8 B call, `shm`"; "warm-shm"; "floor"; "futex floor"; at_most(1.25)),
  compare("Pipelined 8 B calls, `shm`"; "pipelined-shm"; ""; "ucx"; "UCX, one way"; "calls_per_second"; above(1)),
  compare("1 MiB `echo`, `shm`"; "large-shm"; "floor"; "one memcpy"; at_most(1.5)),
  compare("Hot 8 B call, `tcp`"; "hot-tcp"; "floor"; "socket floor"; at_most(1.15)),
  compare("The same"; "hot-tcp"; "ucx"; "UCX"; below(1)),
  compare("1 MiB `echo`, `tcp`"; "large-tcp"; "ucx"; "UCX"; at_most(1)),
  compare("Hot 8 B call, `verbs`"; "hot-verbs"; "floor"; "verbs floor"; at_most(1.1)),
  compare("1 MiB `echo`, `verbs`"; "large-verbs"; "floor"; "verbs floor"; at_most(1.1)),
  (of("instructions"; ""; "rfaas") | limit("Instructions in a hot call, `verbs`"; "instructions"; fixed(0); at_most(500); "at most 500")),
  (variants("hot-fabric")[] as $provider
   | compare("Hot 8 B call, `fabric` on `\($provider)`, mean"; "hot-fabric"; $provider; "libfabric"; "`fi_pingpong`"; "mean_us"; at_most(1.2))),
  compare("Cold start, spare ready"; "cold"; "spare"; "floor"; "spawn floor"; "median_us"; at_most(1.5)),
  compare("Cold start, no spare"; "cold"; "no-spare"; "floor"; "spawn floor"; "median_us"; at_most(8)),
  (largest("executor"; "private_kib") | limit("Idle executor, private (most on `\(.[0].variant)`)"; "private_kib"; memory; below(4096); "under 4 MiB")),
  (of("memory-verbs"; "verbs"; "executor") | limit("Idle executor, pinned for a worker on `verbs`"; "pinned_kib"; memory; below(1024); "under 1 MiB")),
  (largest("manager"; "resident_kib") | limit("Idle executor manager, resident"; "resident_kib"; memory; below(20480); "under 20 MiB")));

def remarks:
  (of("warm-shm"; ""; "rfaas") | figures("sleeps_per_call") | select(. != [])
   | "In every round that counts, the warm worker slept at least \(min | fixed(2)) times for each call.\n"),
  (of("instructions"; ""; "rfaas")[].result | values
   | "Of the instructions, \(.client | round) are the client's and \(.worker | round) the worker's. An idle pass of their waiting"
     + " loops, which is not counted, takes \(.client_idle_pass | round) and \(.worker_idle_pass | round).\n");

def others: table("Other comparisons"; ["Case", "rFaaS", "Beside", "Ratio", "Rounds"];
  compare("1 MiB `echo`, `shm`"; "large-shm"; "ucx"; "UCX"; null),
  compare("Hot 8 B call, `tcp`"; "hot-tcp"; "grpc"; "gRPC"; null),
  compare("1 MiB `echo`, `tcp`"; "large-tcp"; "floor"; "socket floor"; null),
  compare("Hot 8 B call, `verbs`"; "hot-verbs"; "perftest"; "`ib_write_lat`"; null),
  compare("1 MiB `echo`, `verbs`"; "large-verbs"; "perftest"; "`ib_write_lat`"; null));

def placements:
  def rows($name; $case; $who; $key):
    pairs(of($case; ""; "rfaas"); of($case; ""; $who); $key) | by_placement | select(length > 1)[]
    | [$name, (map(.distances[]) | median | time), (map(.ratio) | spread), (length | tostring)];
  table("By the placement of the cores"; ["Ratio", "Spin floor at the time", "Median", "Rounds"];
    rows("Hot call to the spin floor"; "hot-shm"; "floor"; "median_us"),
    rows("Hot call to UCX"; "hot-shm"; "ucx"; "median_us"),
    rows("Pipelined calls to UCX"; "pipelined-shm"; "ucx"; "calls_per_second"));

def sizes:
  select(ran("sizes")) | . as $all | [variants("sizes")[] | split(" ") | select(.[0] == "shm")[1]] as $sizes
  | table("Latency by size"; ["Round trip"] + ($sizes | map(tonumber | bytes));
      (("shm" as $t | ("rfaas", "ucx", "libfabric") | [$t, .]), ("tcp" as $t | ("rfaas", "floor", "ucx", "grpc") | [$t, .])) as [$transport, $who]
      | ["\(names[$who]), `\($transport)`"] + [$sizes[] as $size | $all | of("sizes"; "\($transport) \($size)"; $who)
         | shown(if $who == "libfabric" then "mean_us" else "median_us" end; time)]),
    plot("sizes"; "Round-trip time against payload size");

def distribution:
  select(ran("distribution")) | "### Distribution\n", plot("distribution"; "Percentiles of the round-trip time of 8 bytes");

def cold:
  [table("Cold starts"; ["Lease to first result", "Median", "Times the spawn floor"] + (cold_parts | map("`\(.)`"));
     cold_starts[] as [$case, $variant, $name] | of($case; $variant; "rfaas") as $ours | select($ours != [])
     | [$name + emulated($case), ($ours | shown("median_us"; time)),
        (ratios($ours; of($case; $variant; "floor"); "median_us") | spread)]
       + [cold_parts[] as $part | $ours | shown("\($part)_median_us"; time)])]
  | select(. != []) | .[], plot("cold"; "The parts of a cold start");

def crowd:
  table("More hot workers than cores"; ["On two cores", "Calls", "Of those with one worker", "Median", "p99", "Slowest client, of an even share"];
    variants("crowd")[] as $variant | of("crowd"; $variant; "1") as $alone | ("1", "2", "4", "16") as $count
    | of("crowd"; $variant; $count)
    | [if $variant == "one-client" then "Rounds of a call on each of \($count), `shm`"
       else "\($count) × a client and its worker, `\($variant)`" end,
       shown("calls_per_second"; rate), (ratios(.; $alone; "calls_per_second") | if . == [] then "failed" else median | short end),
       shown("median_us"; time), shown("p99_us"; time),
       if $variant == "one-client" then "" else
         map(.result | values | {result: {share: (.slowest_client_calls_per_second * ($count | tonumber) / .calls_per_second)}})
         | shown("share"; short) end]);

def applications:
  table("Applications"; ["On two cores, `shm`", "OpenMP", "rFaaS", "Of OpenMP's speed", "Target", "Met"];
    variants("applications")[] as $variant | ($variant | split(" ")) as [$program, $size]
    | of("applications"; $variant; "rfaas") | . as $samples
    | [if $program == "jacobi" then "Jacobi, \($size) unknowns" else "Black-Scholes, \($size | tonumber / 1e6) million options" end,
       shown("openmp_ms"; . * 1000 | time), shown("offloaded_ms"; . * 1000 | time),
       (figures("speed_against_openmp") | spread, "at least 0.9", verdict(at_least(0.9); $samples))]);

def break_even:
  def function_time($key): if any(.result) then map(.result | values | .[$key] // infinite) | sort | .[length / 2 | floor]
    | if isinfinite then "not reached" else time end else "failed" end;
  table("The shortest function for which offloading pays"; ["Transport", "Round trip", "Faster than local from", "1.8 times as fast from"];
    ("break-even", "break-even-verbs") as $case | variants($case)[] as $transport | emulated($case) as $note
    | of($case; $transport; "rfaas")
    | ["`\($transport)`\($note)", shown("round_trip_us"; time), function_time("break_even_us"), function_time("efficient_us")]);

def failures:
  table("Failed measurements"; ["Case", "Of", "Rounds", "Reason"];
    map(select(.failed)) | group_by([.case, .variant, .who])[]
    | [.[0].case + " " + .[0].variant, .[0].who, (length | tostring), "`\(.[0].failed | gsub("[`|]"; "'"))`"]);

def machine:
  [(of("machine"; ""; "machine")[].result | values
    | "Measured on \(.date) on two cores of \(.processor), with Linux \(.kernel)"
      + (if .rdma_devices != "" then " and the RDMA device \(.rdma_devices)" else "" end)
      + (if .two_hosts then ". The `tcp` and `verbs` calls went to a second host." else ", within one host." end)),
   (of("machine"; "guest"; "machine")[].result | values
    | "Rows marked as emulated ran on Soft-RoCE in a guest with Linux \(.kernel): their times are not a card's."
      + (if .two_hosts then " The `tcp` and `verbs` calls went to a second host." else "" end))]
  | join("\n") + "\n";

map(void_if_awake | add_other_part) | machine, targets, remarks, placements, others, sizes, distribution, cold, crowd, applications, break_even, failures
