add_library(rfaas_settings STATIC
  address.cpp benchmark.cpp device_database.cpp executor_manager.cpp executors_database.cpp json.cpp
  resource_manager.cpp section.cpp source_text.cpp spelling.cpp transports.cpp)
target_link_libraries(rfaas_settings
  PUBLIC rdmalib_devices rfaas_base rfaas::function
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_include_directories(rfaas_settings SYSTEM PRIVATE ${RapidJSON_INCLUDE_DIR})
