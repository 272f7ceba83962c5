add_library(rdmalib_os STATIC backoff.cpp descriptor.cpp mapping.cpp text.cpp)
target_include_directories(rdmalib_os PUBLIC ../include)
target_link_libraries(rdmalib_os PUBLIC fmt::fmt Threads::Threads)
