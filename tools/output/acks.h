/* The end of a pipeline with --ack. Leases end with their process, and other workers would then
 * fetch the lines that this pipeline is still busy with. So bloom-dedup stays for as long as its
 * consumer does, or as the bloom-add that the same parent has started in the same process group. */
#pragma once

#include <everbloom.h>
#include <signal.h>

/* Both tools call it first. */
void acks_start(bool is_far_end);

/* Ends the consumer's input, and returns when the leases are over or needless, or `stop` is set. */
void acks_await(evb_filter *filter, const volatile sig_atomic_t *stop);
