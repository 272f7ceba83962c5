# What every program has: a command line, a log and an exit status.
add_library(rfaas_program STATIC command_line.cpp log.cpp main.cpp transport_flags.cpp)
target_link_libraries(rfaas_program PUBLIC rfaas_settings PRIVATE cxxopts::cxxopts spdlog::spdlog)
