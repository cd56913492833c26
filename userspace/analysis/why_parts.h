/* What the parts of why's analysis share. */
#pragma once

#include "analysis/stack_time.h"
#include "analysis/why.h"

/* A thread's waits in one place. */
struct why_stay {
    struct why_place *place;
    uint64_t ns, ended_waits;
    struct why_stall longest;
    uint64_t longest_inside_ns; /* its part within the range */
    uint64_t second_longest_ns;
    /* On the recording's clock, to join the pieces of a long wait. */
    uint64_t longest_first_ns, latest_start_ns, latest_first_ns, latest_inside_ns;
};

/* Kept only while the thread lives, so that memory does not grow with the range. */
struct why_thread {
    struct {
        uint64_t start_ns;
        uint32_t boot, tid;
    } id;
    uint64_t last_view;
    uint64_t lifetime_ns, run_ns, wait_ns, blocked_ns;
    uint64_t switches;   /* voluntary */
    uint64_t working_ns; /* the seconds in which it ran at all */
    bool has_worked;
    int64_t first_ran_ns;
    GHashTable *stays; /* by their places' keys */
};

/* The work on one view. */
struct why_pass {
    struct why *why;
    const struct view *view;
    struct stack_notes *notes;
    uint32_t *identities;
    struct why_thread **threads; /* by identity */
    bool *seen;                  /* by definition */
    struct why_moments *moments;
    struct why_charges *charges;
};

/* why.c */
struct why_thread *why_thread_of(struct why_pass *pass, uint32_t thread);
struct why_who why_who_of(const struct view *view, uint32_t thread);
struct why_who why_holder_of(const struct view *view, const struct rec_wait *wait);
struct why_who why_who_labelled(const char *label);
/* Keeps a copy if it is among the longest. It replaces an earlier piece of the same wait. */
void why_offer_stall(struct why *why, const struct why_stall *stall);
void why_stall_copy(struct why_stall *to, const struct why_stall *from);

/* why_culprits.c */
char *why_service_of(const struct view *view, uint32_t thread);
struct why_charges *why_charges_new(void);
void why_charge(struct why_pass *pass, const struct rec_activity *activity);
/* Finds what the culprits and the selected threads were running, and frees the charges. */
void why_charges_close(struct why_pass *pass);
void why_rank_culprits(struct why *why);
void why_culprit_free(void *data);
void why_hot_clear(struct why_hot *hot);

/* why_wakers.c */
void why_credit_waker(struct why_pass *pass, struct why_place *place, const struct rec_block *wait,
                      uint64_t ns);
struct why_who why_waker_of(const struct view *view, const struct rec_block *block);
struct why_moments *why_moments_new(const struct why_pass *pass);
void why_moments_free(struct why_moments *moments);
void why_wakers_clear(struct why_waker *wakers);

/* why_places.c */
void why_add_blocked(struct why_pass *pass);
void why_forget_small_places(struct why *why);
void why_stay_free(void *data);
void why_place_free(void *data);

/* why_ranking.c */
/* Adds what a thread did to the places where it waited. past may be NULL. */
void why_judge_thread(struct why *why, const struct why_thread *thread,
                      const struct why_thread *past);
void why_rank(struct why *why);
