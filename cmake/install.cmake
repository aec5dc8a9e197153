# One layout serves a prefix and a wheel, in which the prefix is the package's folder.
include(CMakePackageConfigHelpers)

set_property(TARGET tempra APPEND PROPERTY INSTALL_RPATH $ORIGIN)
set_target_properties(tempra_cli tempra_exec PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS tempra tempra_plugin_headers EXPORT tempra LIBRARY DESTINATION lib)
install(TARGETS tempra_cli tempra_exec RUNTIME DESTINATION bin)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ DESTINATION include)

install(EXPORT tempra NAMESPACE tempra:: FILE tempra-config.cmake DESTINATION lib/cmake/tempra)
write_basic_package_version_file(tempra-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tempra-config-version.cmake DESTINATION lib/cmake/tempra)

if(SKBUILD)
  set_target_properties(tempra_python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  install(TARGETS tempra_python LIBRARY DESTINATION .)
  # A wheel must also work where the system's shared libraries are missing.
  foreach(library fmt::fmt hwy::hwy)
    get_target_property(type ${library} TYPE)
    if(type STREQUAL SHARED_LIBRARY)
      install(IMPORTED_RUNTIME_ARTIFACTS ${library} LIBRARY DESTINATION lib)
    endif()
  endforeach()
endif()
