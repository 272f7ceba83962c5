add_library(rfaas_loader STATIC elf.cpp search.cpp)
target_link_libraries(rfaas_loader PUBLIC rfaas_wire PRIVATE ${CMAKE_DL_LIBS})
