#pragma once

#include "common/program/main.hpp"

/// Each has a file of its own and a row in main.cpp. It gets the words after its name, and returns
/// the exit status.
namespace rfaas::cli {

int doctor(program::Words words);
int slurm(program::Words words);
int run(program::Words words);
int devices(program::Words words);
int status(program::Words words);
int top(program::Words words);
int cancel(program::Words words);
int usage(program::Words words);
int keys(program::Words words);

}  // namespace rfaas::cli
