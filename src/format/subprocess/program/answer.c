/* Writing answers to the window. */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "format/subprocess/program/program.h"

char *window;
static size_t used;
static TDB_LIST(member) members;

tdb_request next_request(void)
{
    tdb_request request;
    if (recv(STDIN_FILENO, &request, sizeof request, 0) != sizeof request)
        _exit(EXIT_SUCCESS);
    return request;
}

static void reply(tdb_status status, bool continues)
{
    if (send(STDIN_FILENO, &(tdb_reply){status, continues, used}, sizeof(tdb_reply), 0) < 0)
        _exit(EXIT_FAILURE);
    used = 0;
}

void send_part(void)
{
    reply(TDB_OK, true);
    next_request();
}

void *answer_room(size_t size)
{
    if (size > TDB_WINDOW_SIZE - used)
        send_part();
    used += size;
    return window + used - size;
}

void finish_answer(tdb_status status)
{
    if (status)
        used = (size_t)(stpcpy(window, tdb_errmsg()) - window);
    reply(status, false);
}

void put_bytes(const void *bytes, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        part = tdb_min_size(size - done, TDB_WINDOW_SIZE);
        memcpy(answer_room(part), (const char *)bytes + done, part);
    }
}

void put_number(uint64_t number)
{
    put_bytes(&number, sizeof number);
}

void put_text(const char *text, size_t length)
{
    put_number(length);
    put_bytes(text, length);
}

static void put_string(const char *text)
{
    put_text(text, strlen(text));
}

void put_record(tdb_outline_record record)
{
    put_bytes(&(uint8_t){record}, 1);
}

tdb_status put_member(const member *m, const char *name)
{
    put_record(TDB_OUTLINE_MEMBER);
    put_bytes(&m->facts, sizeof m->facts);
    put_string(name);
    return TDB_LIST_PUSH(&members, *m) ? TDB_OK : TDB_ENOMEM;
}

const member *member_at(size_t index)
{
    return &members.items[index];
}

void forget_members(void)
{
    members.count = 0;
}

void put_dim(int axis, const char *name)
{
    put_record(TDB_OUTLINE_DIM);
    put_number((uint64_t)axis);
    put_string(name);
}

void put_attribute(const char *name, tdb_dtype dtype, bool list, size_t count)
{
    put_record(TDB_OUTLINE_ATTRIBUTE);
    put_string(name);
    put_number(dtype);
    put_number(list);
    put_number(count);
}

void put_left_out(const char *name)
{
    put_record(TDB_OUTLINE_LEFT_OUT);
    put_string(name);
    put_string(tdb_errmsg());
}

void put_fault(tdb_status status)
{
    if (!status)
        return;
    put_record(TDB_OUTLINE_FAULT);
    put_number(status);
    put_string(tdb_errmsg());
}
