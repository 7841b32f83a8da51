-- Does what Memory.Apply does. A log is a sorted set whose scores are Unix microseconds.
--
-- KEYS: for each claim in order, its logs; and before them, if the claim is a copy, the key of a string that
--   holds the member of the event's unconfirmed copy.
-- ARGV: verb, detail, lead, the number of shapes, the shapes, the claims.
--   shape:  advisory, the number of windows, the windows
--   window: threshold, length; or threshold, 0 and four boundaries of the calendar around the caller's time
--   claim:  member, former member or "", time or 0, whether it is a copy, the number of logs, the shape of each
-- Answer, for each claim: for each window its count, its wait (-1 for never), the number of entries and
-- each one's member and score; and then whether it was repeated.
--
-- A key is passed around as its index in KEYS. Some proxies read the script, and refuse a call whose key is a variable.
local RECORD, DESCRIBE, FORGET, CONFIRM = 0, 2, 3, 4
-- A calendar's day can end with a million entries in one log, and removing those at once would block Redis.
local MOST_TRIMMED = 100
local cursor = 0

local function number()
  cursor = cursor + 1
  return tonumber(ARGV[cursor])
end

local verb, detail, lead, shapes = number(), number(), number(), {}
for s = 1, number() do
  local shape = {advisory = number() == 1}
  for w = 1, number() do
    shape[w] = {threshold = number(), length = number()}
    shape.large = shape.large or shape[w].threshold > MOST_TRIMMED
    if shape[w].length == 0 then
      shape[w].boundaries = {number(), number(), number(), number()}
    end
  end
  shapes[s] = shape
end

-- The earliest time that counts at now, and when an entry made now stops counting.
local function span(window, now)
  if window.length > 0 then
    return now - window.length + 1, now + window.length
  end
  for i = 1, 3 do
    if window.boundaries[i] <= now and now < window.boundaries[i + 1] then
      return window.boundaries[i], window.boundaries[i + 1]
    end
  end
  error("the clocks of Redis and of this host are a day or more apart")
end

local answer, size = {}, 0
local function say(value)
  size = size + 1
  answer[size] = value
end

-- Answers for one window, and returns whether it is full. own is the score of the claim's entry, if any.
local function read(key, window, now, member, own)
  local since, ends = span(window, now)
  local count, wait = redis.call("ZCOUNT", KEYS[key], since, "+inf"), 0
  if own and own >= since then
    count = count - 1
  end
  if window.threshold == 0 then
    wait = -1
  elseif count >= window.threshold and window.length == 0 then
    wait = ends - now
  elseif count >= window.threshold then
    local rank = window.threshold - 1
    if own and redis.call("ZREVRANK", KEYS[key], member) <= rank then
      rank = rank + 1
    end
    wait = redis.call("ZREVRANGE", KEYS[key], rank, rank, "WITHSCORES")[2] - since + 1
    wait = lead > 0 and math.min(wait, window.length) or wait
  end
  local wanted = (wait ~= 0 or verb == DESCRIBE) and math.min(detail, count) or 0
  say(count)
  say(wait)
  say(wanted)
  if wanted > 0 then
    local newest = redis.call("ZREVRANGE", KEYS[key], 0, wanted, "WITHSCORES")
    for i = 1, #newest, 2 do
      if wanted > 0 and newest[i] ~= member then
        say(newest[i])
        say(tonumber(newest[i + 1]))
        wanted = wanted - 1
      end
    end
  end
  return wait ~= 0
end

local function trim(key, shape, oldest)
  if not shape.large then
    redis.call("ZREMRANGEBYSCORE", KEYS[key], "-inf", oldest - 1)
    return
  end
  local old = math.min(redis.call("ZCOUNT", KEYS[key], "-inf", oldest - 1), MOST_TRIMMED)
  if old > 0 then
    redis.call("ZREMRANGEBYRANK", KEYS[key], 0, old - 1)
  end
end

-- Returns for how many milliseconds the log is kept.
local function enter(key, shape, now, dated, member)
  local oldest, latest = math.huge, 0
  for _, window in ipairs(shape) do
    local _, ends = span(window, dated)
    oldest, latest = math.min(oldest, (span(window, now))), math.max(latest, ends)
  end
  -- ZADD is first because a Redis that is out of memory refuses only a script that has not yet written.
  redis.call("ZADD", KEYS[key], dated, member)
  trim(key, shape, oldest)
  local life = math.ceil((latest - now) / 1000) + 1
  redis.call("PEXPIRE", KEYS[key], life)
  return life
end

-- Gives an earlier copy's entry to this one, unless that entry is still pending. Returns whether it did.
local function hand_over(key, earlier, member, now)
  local score = redis.call("ZSCORE", KEYS[key], earlier)
  if not score or tonumber(score) > now or redis.call("ZSCORE", KEYS[key], member) then
    return false
  end
  redis.call("ZADD", KEYS[key], score, member)
  redis.call("ZREM", KEYS[key], earlier)
  return true
end

local time = redis.call("TIME")
local clock, used = time[1] * 1000000 + time[2], 0
while cursor < #ARGV do
  cursor = cursor + 2
  local member, former = ARGV[cursor - 1], ARGV[cursor]
  local now, is_copy, logs = number(), number() == 1, number()
  if now == 0 then
    now = clock
  end
  local unconfirmed, earlier
  if is_copy then
    used = used + 1
    unconfirmed = used
    earlier = redis.call("GET", KEYS[unconfirmed])
  end
  if earlier == member and (verb == FORGET or verb == CONFIRM) then
    redis.call("DEL", KEYS[unconfirmed])
  end
  for l = 1, verb == RECORD and earlier and earlier ~= member and logs or 0 do
    if hand_over(used + l, earlier, member, now) then
      redis.call("SET", KEYS[unconfirmed], member, "PX", math.max(redis.call("PTTL", KEYS[unconfirmed]), 1))
    end
  end
  for l = 1, verb == RECORD and former ~= "" and logs or 0 do
    hand_over(used + l, former, member, math.huge)
  end
  local roomy, admitted, repeated = {}, true, 0
  for l = 1, logs do
    local key, shape = used + l, shapes[number()]
    if verb == FORGET then
      redis.call("ZREM", KEYS[key], member)
    elseif verb == CONFIRM then
      if not shape.advisory or redis.call("ZSCORE", KEYS[key], member) then
        enter(key, shape, now, now, member)
      end
    else
      local own, full = tonumber(redis.call("ZSCORE", KEYS[key], member)), false
      for _, window in ipairs(shape) do
        full = read(key, window, now, member, own) or full
      end
      roomy[l], repeated = not full and shape, own and 1 or repeated
      admitted = admitted and (not full or shape.advisory)
    end
  end
  local life = 0
  for l = 1, verb == RECORD and admitted and logs or 0 do
    if roomy[l] then
      life = math.max(life, enter(used + l, roomy[l], now, now + lead, member))
    end
  end
  if is_copy and life > 0 then
    redis.call("SET", KEYS[unconfirmed], member, "PX", string.format("%d", life))
  end
  say(repeated)
  used = used + logs
end
return answer
