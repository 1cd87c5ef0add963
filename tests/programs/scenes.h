#pragma once

// The scenes that have files of their own, and what they share. scenes.cpp lists them all.

#include <functional>
#include <string>

void say(const std::string& line);
// Says "ready" and its process id, and repeats `round` until stdin ends, for five minutes at most.
void serve_until_eof(const std::function<void()>& round);

void annotated(long ending);
void one_rank(long begin);
void clock_step(long seconds);
void own_tool(long number);
void mixed_storm(long number);
void hand_over(long waits);
void large_uploads(long number);
void results(long reads);
void computes(long number);
void sleeps(long number);
void reads(long number);
void shares_a_core(long number);
void holds_a_lock(long number);
void churns(long seconds);
