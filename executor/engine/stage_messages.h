// The messages stage fuzzes a server's conversation. A job changes either the sequence of messages,
// or the bytes of one of them, which the other stages then take for the whole input.
#pragma once

#include "engine/job.h"

// These are the things that a job can be spent on. Each gets time by what it has yielded.
enum message_arm { ARM_OLD_MESSAGE, ARM_NEW_MESSAGE, ARM_SEQUENCE, MESSAGE_ARMS };

// This is what the stage remembers from job to job.
struct messages {
  struct bandit yields;
  enum message_arm arm; // what the current job is spent on
  uint8_t whole[KRAKEN_MAX_INPUT], shorter[KRAKEN_MAX_INPUT];
};

// This chooses what a job on a conversation is spent on, and makes one message the job's input.
void messages_begin_job(struct messages *state, struct job *job, struct focus *focus);

// This stage applies if the target is a server, and the job is to change the sequence.
bool stage_messages(struct messages *state, const struct job *job);

// This credits the result of a whole job to what the job was spent on.
void messages_end_job(struct messages *state, const struct job *job, struct arm result);
