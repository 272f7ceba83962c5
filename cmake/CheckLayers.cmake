# Fails if a file includes a header from its own layer's other folders, or from a layer above.
#
#   cmake -DROOT=<checkout> -P CheckLayers.cmake
cmake_minimum_required(VERSION 3.22)

# From the bottom up. The folders of one layer know nothing of each other.
set(layers
  base
  rdmalib
  common
  "rfaaslib executor server/executor_manager server/resource_manager"
  "cli python"
  examples
  benchmarks
  tests)

string(REPLACE " " ";" not_below "${layers}")
foreach(layer IN LISTS layers)
  string(REPLACE " " ";" folders ${layer})
  foreach(folder IN LISTS folders)
    # A header is named by its path from the root, or by its path from a folder's include/.
    set(others ${not_below})
    list(REMOVE_ITEM others ${folder})
    set(patterns "")
    foreach(other IN LISTS others)
      file(GLOB_RECURSE public RELATIVE ${ROOT}/${other}/include ${ROOT}/${other}/include/*)
      list(APPEND patterns ${public})
      if(NOT other STREQUAL rdmalib)
        list(APPEND patterns "${other}/.*")
      else()
        list(APPEND patterns "${other}/.*/.*")  # Two public headers of base/ are named rdmalib/*.
      endif()
    endforeach()
    list(JOIN patterns "|" forbidden)
    if(forbidden)
      string(PREPEND forbidden "|")
    endif()

    file(GLOB_RECURSE sources RELATIVE ${ROOT} ${ROOT}/${folder}/*.[ch] ${ROOT}/${folder}/*.[ch]pp)
    foreach(source IN LISTS sources)
      file(STRINGS ${ROOT}/${source} lines REGEX "^ *# *include *[\"<](\\.\\./.*${forbidden})[\">]")
      foreach(line IN LISTS lines)
        message(SEND_ERROR "${source}: ${line} does not point to a lower layer. "
                           "Move what both need to a folder below them.")
      endforeach()
    endforeach()
  endforeach()
  list(REMOVE_ITEM not_below ${folders})
endforeach()
