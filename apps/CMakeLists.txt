add_executable(oarlock-nl nl/main.cpp nl/settings.cpp nl/sol_file.cpp)
target_link_libraries(oarlock-nl PRIVATE oarlock_core oarlock_device oarlock_sparse oarlock_optimize)
target_compile_definitions(oarlock-nl PRIVATE OARLOCK_VERSION="${PROJECT_VERSION}")

if(SKBUILD)
  install(TARGETS oarlock-nl DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
else()
  install(TARGETS oarlock-nl)
endif()
