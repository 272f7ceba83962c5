find_package(SQLite3 3.24 REQUIRED)
if(NOT TARGET SQLite3::SQLite3)  # Its name in later releases of CMake.
  add_library(SQLite3::SQLite3 ALIAS SQLite::SQLite3)
endif()

add_library(rfaas_resource_manager STATIC
  cancellations.cpp client_sessions.cpp http_api.cpp http_server.cpp ledger.cpp node_registry.cpp output_database.cpp
  placement.cpp resource_manager.cpp lease_scheduler.cpp sqlite.cpp usage_database.cpp usage_recorder.cpp
  views.cpp)
target_link_libraries(rfaas_resource_manager
  PUBLIC rfaas_control rfaas_program rfaas_reports
  PRIVATE Boost::headers SQLite3::SQLite3)

add_executable(resource_manager main.cpp)
target_link_libraries(resource_manager PRIVATE rfaas_resource_manager)
