# Statistics over the array of samples, and the forms in which numbers are shown.

def quantile($share):
  sort | ((length - 1) * $share) as $at
  | .[$at | floor] + (.[$at | ceil] - .[$at | floor]) * ($at - ($at | floor));
def median: quantile(0.5);

def of($case; $variant; $who): map(select(.case == $case and .variant == $variant and .who == $who));
def variants($case): reduce (.[] | select(.case == $case).variant) as $v ([]; if index([$v]) then . else . + [$v] end);
def ran($case): any(.case == $case);

# A warm call that found its worker awake is not one.
def void_if_awake:
  if .result.hot_timeout_ms == 0 and .result.in_flight != null and (.result.sleeps_per_call // 0) < 0.9
  then del(.result) + {failed: "the worker was not asleep"} else . end;

def figures($key): map(.result[$key] | numbers);
def middle($key): figures($key) | if length == 0 then null else median end;

# The rounds in which both have a figure, each as {ours, theirs, ratio, distances}.
def pairs($ours; $theirs; $key):
  [$ours[] as $a | $theirs[] | select(.round == $a.round)
   | {ours: $a.result[$key], theirs: .result[$key], distances: (($a.distances // []) + (.distances // []))}
   | select(.ours and .theirs > 0) | .ratio = .ours / .theirs];
def ratios($ours; $theirs; $key): pairs($ours; $theirs; $key) | map(.ratio);

# A virtual machine's cores move. Distances within this factor count as one placement.
def one_placement: 1.3;
def steady: .distances | length == 0 or (all and max <= one_placement * min);
def steady_if_enough: map(select(steady)) as $steady | if ($steady | length) >= 3 then $steady else . end;

def by_placement:
  map(select(steady and .distances != [])) | sort_by(.distances | median)
  | reduce .[] as $pair ([];
      if . != [] and ($pair.distances | median) <= one_placement * (.[-1][0].distances | median)
      then .[-1] += [$pair] else . + [[$pair]] end);

def fixed($decimals):
  (. * pow(10; $decimals) | round | tostring) as $digits
  | if $decimals == 0 then $digits
    else ("000"[:[$decimals + 1 - ($digits | length), 0] | max] + $digits) | .[:-$decimals] + "." + .[-$decimals:] end;
def short: if . >= 99.95 then fixed(0) elif . >= 9.995 then fixed(1) else fixed(2) end;
def time:
  if . >= 1e6 then "\(. / 1e6 | short) s" elif . >= 1000 then "\(. / 1000 | short) ms"
  elif . >= 1 or . == 0 then "\(short) µs" else "\(fixed(3)) µs" end;
def rate: if . >= 1e6 then "\(. / 1e6 | short) M/s" else "\(. / 1e3 | short) k/s" end;
def memory: if . >= 1024 then "\(. / 1024 | short) MiB" else "\(round) KiB" end;
def bytes: if . >= 1048576 then "\(. / 1048576) MiB" elif . >= 1024 then "\(. / 1024) KiB" else "\(.) B" end;

def names: {rfaas: "rFaaS", floor: "socket floor", ucx: "UCX", libfabric: "libfabric", grpc: "gRPC"};

def cold_starts: [
  ["cold", "spare", "Spare ready"],
  ["cold", "cached", "Spare ready, library cached"],
  ["cold", "no-spare", "No spare"],
  ["cold-library", "large", "50 MB library"],
  ["cold-library", "large-cached", "50 MB library, cached"],
  ["cold-sandboxes", "bubblewrap", "Bubblewrap"],
  ["cold-sandboxes", "bubblewrap-no-spare", "Bubblewrap, no spare"],
  ["cold-sandboxes", "container", "Podman"],
  ["cold-sandboxes", "container-no-spare", "Podman, no spare"],
  ["cold-verbs", "verbs", "On verbs"]];
def cold_parts: ["connect", "submit", "spawn_connect", "initialize", "execute", "other"];
def add_other_part:
  if .result.connect_median_us
  then .result |= (.other_median_us = ([.median_us - ([.["\(cold_parts[:-1][])_median_us"]] | add), 0] | max))
  else . end;

# What follows the name of a case that ran on an emulated processor.
def emulated($case):
  if ($case | test("-verbs$")) and (of("machine"; "guest"; "machine") | length) > 0 then " (emulated)" else "" end;
