set(harness_sources control.cpp decoders.cpp executor.cpp tasks.cpp text.cpp transports.cpp
                    values.cpp)
list(TRANSFORM harness_sources PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
