file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(kernels STATIC ${sources})
target_link_libraries(kernels PUBLIC Threads::Threads)
