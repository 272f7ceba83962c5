# The public headers alone. A function library needs nothing else.
add_library(rfaas_function INTERFACE)
add_library(rfaas::function ALIAS rfaas_function)
target_include_directories(rfaas_function INTERFACE include)
target_compile_features(rfaas_function INTERFACE cxx_std_20)
