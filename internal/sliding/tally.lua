-- Does what Memory.Draw and Memory.Correct do. Times are Unix microseconds.
--
-- KEYS: for each tally, its slices and its line.
--   slices: a hash of each slice's amount by the slice's number, with their "total" and the number of the "oldest"
--   line:   a hash of "since expires amount" by taker
-- ARGV: the verb; for each tally its length, the width of a slice and its limit; and then
--   for "draw":    the taker, since or 0, the life of a place, and each event's amount for each tally
--   for "correct": the time of the draw, and the change for each tally
-- A draw answers with how many it admitted, the time, since or 0, and for each tally what is used and the wait.
local cursor = 1
local function number()
  cursor = cursor + 1
  return tonumber(ARGV[cursor])
end

local time = redis.call("TIME")
local now = time[1] * 1000000 + time[2]

local function amount_in(t, slice)
  local slices = t.slices -- Some proxies take only a plain name as an index of KEYS.
  return tonumber(redis.call("HGET", KEYS[slices], slice)) or 0
end

-- Reads a tally, and removes the slices that no longer count.
local function open(i)
  local slices = 2 * i - 1
  local t = {slices = slices, line = 2 * i, added = 0, wait = 0}
  t.length = number()
  t.width = number()
  t.limit = number()
  t.current = math.floor(now / t.width)
  local state = redis.call("HMGET", KEYS[slices], "total", "oldest")
  t.used = tonumber(state[1]) or 0
  t.oldest = tonumber(state[2]) or t.current
  -- This write is first because a Redis that is out of memory refuses only a script that has not yet written.
  redis.call("HSET", KEYS[slices], "total", t.used)
  while t.used > 0 and t.oldest < t.current do
    local amount = amount_in(t, t.oldest)
    if amount > 0 and (t.oldest + 1) * t.width + t.length > now then
      break
    end
    redis.call("HDEL", KEYS[slices], t.oldest)
    t.used = t.used - amount
    t.oldest = t.oldest + 1
  end
  if t.used == 0 then
    t.oldest = t.current
  end
  t.current = math.max(t.current, t.oldest) -- The clock may have been set back.
  return t
end

-- Adds an amount, which may be negative, to a slice, and saves the tally.
local function save(t, slice, amount)
  local slices = t.slices
  local before = amount_in(t, slice)
  local after = math.max(before + amount, 0)
  if after == 0 then
    redis.call("HDEL", KEYS[slices], slice)
  else
    redis.call("HSET", KEYS[slices], slice, after)
  end
  t.used = t.used + after - before
  redis.call("HMSET", KEYS[slices], "total", t.used, "oldest", t.oldest)
  redis.call("PEXPIRE", KEYS[slices], string.format("%d", math.ceil((t.length + t.width) / 1000) + 1))
end

local tallies = {}
for i = 1, #KEYS / 2 do
  tallies[i] = open(i)
end

if ARGV[1] == "correct" then
  local at = number()
  for _, t in ipairs(tallies) do
    local change = number()
    save(t, change < 0 and math.floor(at / t.width) or t.current, change)
  end
  return {}
end

cursor = cursor + 1
local taker = ARGV[cursor]
local since = number()
local place_life = number()

-- Sums up what the other takers wait for: those that are ahead of the first event, and all of them.
local function read_line(t)
  local line = t.line
  t.ahead, t.waiting = 0, 0
  local places = redis.call("HGETALL", KEYS[line])
  for i = 1, #places, 2 do
    local their_since, expires, amount = string.match(places[i + 1], "(%d+) (%d+) (%d+)")
    their_since = tonumber(their_since)
    if places[i] == taker or tonumber(expires) <= now then
      redis.call("HDEL", KEYS[line], places[i])
    else
      t.waiting = t.waiting + amount
      if their_since < since or their_since == since and places[i] < taker then
        t.ahead = t.ahead + amount
      end
    end
  end
end

local function wait_for(t, amount)
  local lacking = t.used + t.added + amount + (since == 0 and t.waiting or t.ahead) - t.limit
  if amount == 0 or lacking <= 0 then
    return 0
  end
  for slice = t.oldest, lacking <= t.used and t.current or 0 do
    lacking = lacking - amount_in(t, slice)
    if lacking <= 0 then
      return math.max((slice + 1) * t.width + t.length - now, 1)
    end
  end
  return t.length + t.width
end

for _, t in ipairs(tallies) do
  read_line(t)
end
local admitted, longest_wait = 0, 0
while cursor < #ARGV do
  for _, t in ipairs(tallies) do
    t.amount = number()
    t.wait = wait_for(t, t.amount)
    longest_wait = math.max(longest_wait, t.wait)
  end
  if longest_wait > 0 then
    break
  end
  for _, t in ipairs(tallies) do
    t.added = t.added + t.amount
  end
  admitted = admitted + 1
  since = 0
end

if longest_wait > 0 and since == 0 then
  since = now
end
local answer = {admitted, now, since}
for _, t in ipairs(tallies) do
  save(t, t.current, t.added)
  if longest_wait > 0 and longest_wait <= t.length + t.width then
    local line = t.line
    redis.call("HSET", KEYS[line], taker, string.format("%d %d %d", since, now + place_life, t.amount))
    redis.call("PEXPIRE", KEYS[line], place_life / 1000)
  end
  table.insert(answer, t.used)
  table.insert(answer, t.wait)
end
return answer
