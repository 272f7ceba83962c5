// The library that task_bench's workers load.

#include <rfaas/function.hpp>

#include "benchmarks/task_bench/graph.hpp"

using rfaas::task_bench::run_task;

RFAAS_EXPORT(run_task);
