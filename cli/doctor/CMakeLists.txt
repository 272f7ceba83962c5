add_library(rfaas_probe MODULE probe.cpp)
target_link_libraries(rfaas_probe PRIVATE rfaas::function)
set_target_properties(rfaas_probe PROPERTIES PREFIX "" OUTPUT_NAME probe
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/rfaas CXX_VISIBILITY_PRESET default)

add_library(rfaas_speed_ratings STATIC ratings.cpp)
target_link_libraries(rfaas_speed_ratings PUBLIC rdmalib_devices)

add_library(rfaas_doctor OBJECT doctor.cpp measure.cpp nodes.cpp)
target_link_libraries(rfaas_doctor PUBLIC rfaas_client_flags rfaas_control rfaas_speed_ratings)
