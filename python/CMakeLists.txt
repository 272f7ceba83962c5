# The Python package. It is put together in python/rfaas of the build folder, where lib/ and bin/
# lead to the build's own, so PYTHONPATH=build/python tries it with no install.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# rfaas_python_module(NAME SOURCE...) makes the target rfaas_pythonNAME.
function(rfaas_python_module name)
  nanobind_add_module(rfaas_python${name} NB_DOMAIN rfaas NOMINSIZE NB_SUPPRESS_WARNINGS
    native/memory.cpp native/message.cpp ${ARGN})
  set_target_properties(rfaas_python${name} PROPERTIES
    OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR})
  # Our threads and fork handlers would outlive a dlclose.
  target_link_options(rfaas_python${name} PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs,ALL)
  target_link_libraries(rfaas_python${name} PRIVATE rdmalib_late_verbs)
endfunction()

rfaas_python_module(_native
  native/block.cpp native/function_cache.cpp native/native_function.cpp native/native_module.cpp
  native/options.cpp native/refs.cpp native/task.cpp native/task_pool.cpp)
target_link_libraries(rfaas_python_native PRIVATE rfaaslib Boost::headers)

rfaas_python_module(_worker native/borrowing.cpp native/request_runner.cpp native/worker_module.cpp
  ../executor/executor.cpp ../executor/restart.cpp)
target_link_libraries(rfaas_python_worker PRIVATE rfaas_executor_core)

# nanobind's own sources are not ours to keep free of warnings.
get_directory_property(targets BUILDSYSTEM_TARGETS)
list(FILTER targets INCLUDE REGEX ^nanobind)
foreach(target IN LISTS targets)
  target_compile_options(${target} PRIVATE -w)
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
endforeach()

add_custom_target(rfaas_python)
add_dependencies(rfaas_python rfaas_python_native rfaas_python_worker)

if(TARGET bench_programs)
  add_dependencies(bench_programs rfaas_python)
endif()

if(SKBUILD)
  include(wheel/Wheel.cmake)
  return()
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/rfaas)
file(REMOVE_RECURSE ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB parts CONFIGURE_DEPENDS rfaas/*.py rfaas/*.pyi rfaas/py.typed rfaas/_rfaas_worker)
foreach(part IN LISTS parts ITEMS ${PROJECT_BINARY_DIR}/bin)
  cmake_path(GET part FILENAME name)
  file(CREATE_LINK ${part} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR} ${package}/lib SYMBOLIC)
