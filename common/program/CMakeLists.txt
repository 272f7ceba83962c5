add_library(rfaas_program STATIC
  cluster_reports.cpp command_line.cpp files.cpp log.cpp main.cpp table.cpp transport_flags.cpp)
target_link_libraries(rfaas_program PUBLIC rfaas_settings PRIVATE cxxopts::cxxopts spdlog::spdlog)
