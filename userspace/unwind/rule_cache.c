#include "unwind/rule_cache.h"

#include <string.h>

#include "base/intern.h"

/* Far longer than a walk in the kernel takes. */
enum {
    WALKS_OVER_US = 20000
};

struct rule_cache {
    struct unwind_line *lines;
    uint32_t slot_mask;
    struct unwind_rule *rules;
    struct intern *numbers;
    uint64_t lessons;
};

struct rule_cache *rule_cache_new(struct unwind_line *lines, uint32_t slots,
                                  struct unwind_rule *rules)
{
    struct rule_cache *cache = g_new(struct rule_cache, 1);
    *cache = (struct rule_cache){lines, slots - 1, rules, intern_new(sizeof(*rules)), 0};
    return cache;
}

void rule_cache_free(struct rule_cache *cache)
{
    if (!cache)
        return;
    intern_free(cache->numbers);
    g_free(cache);
}

static struct unwind_line *line_choice(const struct rule_cache *cache, uint64_t tag,
                                       uint32_t choice)
{
    return &cache->lines[unwind_line_slot(tag, choice, cache->slot_mask)];
}

static struct unwind_line *choice_with_tag(const struct rule_cache *cache, uint64_t tag,
                                           uint64_t wanted)
{
    for (uint32_t choice = 0; choice < UNWIND_LINE_CHOICES; choice++)
        if (line_choice(cache, tag, choice)->tag == wanted)
            return line_choice(cache, tag, choice);
    return NULL;
}

const struct unwind_rule *rule_cache_find(const struct rule_cache *cache, uint64_t frame)
{
    int rule = UNWIND_IN_LATER_PART;
    for (uint32_t part = 0; rule == UNWIND_IN_LATER_PART; part++) {
        uint64_t tag = unwind_line_tag(frame, part);
        const struct unwind_line *line = choice_with_tag(cache, tag, tag);
        if (!line)
            return NULL;
        rule = unwind_line_rule(line, tag, frame);
    }
    return &cache->rules[rule];
}

static uint16_t rule_number(struct rule_cache *cache, const struct unwind_rule *rule)
{
    uint32_t known = intern_count(cache->numbers);
    uint32_t number = intern_add(cache->numbers, rule);
    if (number > known)
        cache->rules[number] = *rule;
    return (uint16_t)number;
}

static void forget_everything(struct rule_cache *cache)
{
    for (uint32_t slot = 0; slot <= cache->slot_mask; slot++)
        __atomic_store_n(&cache->lines[slot].tag, 0, __ATOMIC_RELEASE);
    /* A walk that has just read a rule's number must not find another rule under it. */
    g_usleep(WALKS_OVER_US);
    intern_free(cache->numbers);
    cache->numbers = intern_new(sizeof(struct unwind_rule));
}

static void store_line(struct rule_cache *cache, const struct unwind_line *line)
{
    if (choice_with_tag(cache, line->tag, line->tag))
        return;
    struct unwind_line *slot = choice_with_tag(cache, line->tag, 0);
    if (!slot)
        slot = line_choice(cache, line->tag, hash_word(0, cache->lessons) % UNWIND_LINE_CHOICES);
    __atomic_store_n(&slot->tag, 0, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    memcpy(slot->last, line->last, sizeof(slot->last));
    memcpy(slot->rule, line->rule, sizeof(slot->rule));
    __atomic_store_n(&slot->tag, line->tag, __ATOMIC_RELEASE);
}

const struct unwind_rule *rule_cache_learn(struct rule_cache *cache, uint64_t frame,
                                           const struct unwind_row *rows, size_t count)
{
    if (intern_count(cache->numbers) + count >= UNWIND_RULES)
        forget_everything(cache);
    cache->lessons++;

    uint32_t wanted = frame % UNWIND_PAGE_BYTES;
    const struct unwind_rule *found = NULL;
    struct unwind_line line = {.tag = frame - wanted};
    uint32_t filled = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t end = i + 1 < count ? rows[i + 1].start : UNWIND_PAGE_BYTES;
        uint16_t number = rule_number(cache, &rows[i].rule);
        if (rows[i].start <= wanted)
            found = &cache->rules[number];
        for (uint32_t at = rows[i].start; at < end;) {
            uint32_t block_end = (at / UNWIND_BLOCK_BYTES + 1) * UNWIND_BLOCK_BYTES;
            at = MIN(end, block_end);
            line.last[filled] = (uint8_t)(at - 1);
            line.rule[filled++] = number;
            if (at < block_end && filled < UNWIND_LINE_ROWS)
                continue;
            store_line(cache, &line);
            line = (struct unwind_line){.tag = at < block_end ? line.tag + 1 : frame - wanted + at};
            filled = 0;
        }
    }
    return found;
}
