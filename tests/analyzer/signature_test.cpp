#include "analyzer/data/signature.h"

#include <gtest/gtest.h>

#include <string>

namespace streamcheck {
namespace {

// A letter for each parameter: a pointer that is read (r) or may be written (w), in capitals if it
// may lead to more pointers; a value that wraps a const pointer (c); any other value (-).
std::string letters(std::string_view signature) {
  std::string found;
  for (const Parameter& one : parameters_of(signature)) {
    const std::string_view kinds = !one.is_pointer ? "-c" : one.leads_further ? "WR" : "wr";
    found += kinds[one.is_const ? 1 : 0];
  }
  return found;
}

TEST(Signature, OnlyAPointerToConstIsARead) {
  EXPECT_EQ(letters("add(float const*, float*, int)"), "rw-");
  EXPECT_EQ(letters("add(float* const, double const* restrict, unsigned int volatile*)"), "wrw");
}

TEST(Signature, CommasAndBracketsOfTemplatesAndLambdasPartNothing) {
  EXPECT_EQ(letters("void (anonymous namespace)::map<3, f(int, int)::{lambda(int)#1}>(int, "
                    "f(int, int)::{lambda(int)#1}, std::array<char*, 2ul>, __half const*)"),
            "---r");
}

TEST(Signature, PointersToPointersAndToStructsLeadFurther) {
  EXPECT_EQ(letters("walk(float**, Node const*, float* const*, float4 const*)"), "WRRr");
  EXPECT_EQ(letters("walk(unsigned char**, long long const**)"), "WW");
}

TEST(Signature, AViewOfConstIsARead) {
  EXPECT_EQ(letters("sum(View<float const, 2>, View<float, 2>, Pair<float const, View<int> >)"),
            "c--");
}

TEST(Signature, ANameThatHasNoneGivesNothing) {
  for (const char* name : {"", "sgemm_128x64", "f()", ")", "f))", "(<)"})
    EXPECT_EQ(letters(name), "") << name;
}

}  // namespace
}  // namespace streamcheck
