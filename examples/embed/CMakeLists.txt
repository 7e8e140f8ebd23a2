cmake_minimum_required(VERSION 3.22)
project(embed LANGUAGES CXX)

find_package(sureload REQUIRED)
add_executable(embed embed.cc)
target_link_libraries(embed PRIVATE sureload::sureload)
