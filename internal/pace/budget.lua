-- Takes tokens from a budget, and from the bucket of the member that asks, in one step.
--
-- KEYS[1]    the budget, a hash. Its field "state" is JSON, and "at_ms" is when that was brought up to date.
-- ARGV[1..6] as in conf/redis_rate_limiter.lua. They describe the member's own bucket.
-- ARGV[7]    JSON: the caller's scheduler, lane, priority, weight, min_rate and total.
-- ARGV[8]    the most that the member may take in any second, if its limit is strict.
--
-- lastsecond.lua comes in front of this. The log "second" is the budget's, and "second of NAME" is a member's.
--
-- A lane that gets fewer tokens than it wants is waiting, and asks again soon. Until then, other members must leave in
-- the bucket what is due to it. Nothing is set aside for a member that is not waiting.
--
-- It returns {tokens granted, microseconds to wait}. If no token is wanted, it returns the members' shares as JSON.
local capacity, rate, ttl, wanted = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[4]), tonumber(ARGV[5])
local caller = cjson.decode(ARGV[7])

-- All times are in seconds.
local RUNNING = 3         -- A member that has not called for this long has no lanes.
local ACTIVE = 0.25       -- A member that has not asked for tokens for this long loses what it was owed.
local LONGEST_WAIT = 0.2
local LONGEST_LEAD = 0.08 -- A member can be ahead of another by this much of the total rate.
local LATENESS = 0.15     -- A lane that is this late to ask again is no longer waiting.
local RATE_PERIOD = 2     -- The time over which a member's rate is averaged.

local clock = redis.call('TIME')
local now_ms = clock[1] * 1000 + clock[2] / 1000
local stored = redis.call('HMGET', KEYS[1], 'state', 'at_ms')
local state = {tokens = caller.total.burst, rate = 0, floor_scale = 1, members = {}}
local elapsed = 0
if stored[1] then
  state = cjson.decode(stored[1])
  elapsed = math.max(now_ms - stored[2], 0) / 1000
end

local function is_waiting(member) return next(member.waiting) ~= nil end

-- The tokens that a member's own limit lets it take.
local function room_of(member) return member.full_for > 0 and 0 or math.floor(member.tokens) end

-- The tokens that a member's min_rate has earned it.
local function floor_of(member) return math.min(math.floor(member.floor_tokens), room_of(member)) end

-- Time that has passed earns tokens at the rates that were in force.
local function advance(member)
  local min_rate = member.min_rate * state.floor_scale
  local most_saved = member.idle < ACTIVE and 2 + min_rate * ACTIVE or 1
  member.floor_tokens = math.min(member.floor_tokens + elapsed * min_rate, most_saved)
  member.tokens = math.min(member.tokens + elapsed * member.rate, member.capacity)
  member.sending = member.sending > 1e-6 and member.sending * math.exp(-elapsed / RATE_PERIOD) or 0
  member.full_for = math.max((member.full_for or 0) - elapsed, 0) -- until its log has room
  member.idle = member.idle + elapsed
  member.silent = member.silent + elapsed
  local waiting = {}
  for id, lane in pairs(member.waiting) do
    if lane.life > elapsed then
      waiting[id] = {life = lane.life - elapsed, waited = lane.waited + elapsed}
    end
  end
  member.waiting = waiting
end

local members = {}
for name, member in pairs(state.members) do
  advance(member)
  -- A member that is forgotten comes back with a full bucket, so it is kept until its bucket is full.
  if member.silent < RUNNING or member.tokens < member.capacity then
    members[name] = member
  else
    open_log('second of ' .. name, now_ms) -- All its entries are old, so this removes it.
  end
end
state.members = members

-- A new member's bucket gets its size at the first request for tokens, and is full then.
local me = members[caller.scheduler] or
  {tokens = 0, capacity = 0, rate = 0, floor_tokens = 0, lead = 0, sending = 0, full_for = 0, idle = ACTIVE, waiting = {}}
members[caller.scheduler] = me
me.priority, me.weight, me.min_rate, me.total = caller.priority, caller.weight, caller.min_rate, caller.total
me.silent = 0

-- If the running members disagree on the total, the lowest holds.
local total, burst, floors = caller.total.rate, caller.total.burst, 0
local peak -- The most in any second, or nil if no member's total is strict.
for _, member in pairs(members) do
  if member.silent < RUNNING then
    total, burst = math.min(total, member.total.rate), math.min(burst, member.total.burst)
    floors = floors + member.min_rate
    if member.total.strict then
      peak = math.ceil(math.min(peak or member.total.rate, member.total.rate))
    end
  end
end
state.tokens = math.min(state.tokens + elapsed * state.rate, burst)
state.rate = total
state.floor_scale = floors > total and total / floors or 1

local function save()
  redis.call('HSET', KEYS[1], 'state', cjson.encode(state), 'at_ms', string.format('%.3f', now_ms))
  local life = math.max(3600, ttl, math.ceil(burst / total), redis.call('TTL', KEYS[1]))
  redis.call('EXPIRE', KEYS[1], string.format('%.0f', life))
end

if wanted == 0 then
  save()
  local shares = {}
  for name, member in pairs(members) do
    if member.silent < RUNNING then
      table.insert(shares, {
        scheduler = name, priority = member.priority, weight = member.weight, min_rate = member.min_rate,
        total = member.total, rate = member.sending,
      })
    end
  end
  return cjson.encode({rate = total, members = shares})
end

me.tokens = me.capacity == 0 and capacity or math.min(me.tokens, capacity)
me.capacity, me.rate, me.idle = capacity, rate, 0

-- The tokens that the caller must leave for a waiting member: its floor, and then all that it can take if it has a
-- higher priority. With the same priority, it is due what it has fallen behind by. A member's lead is the tokens that it
-- has had, divided by its weight, as in start-time fair queuing.
local function due_to(member)
  local due = floor_of(member)
  if member.priority < me.priority then
    due = room_of(member)
  elseif member.priority == me.priority and member.lead < me.lead then
    due = due + math.ceil((me.lead - member.lead) * member.weight)
  end
  return math.min(due, room_of(member))
end

local available, log = math.floor(state.tokens), nil
if peak then
  log = open_log('second', now_ms)
  available = math.min(available, room_in_log(log, peak))
end
-- A peak that is no lower than the budget's needs no log of its own.
local own_peak, own_log = tonumber(ARGV[8]), nil
if own_peak and not (peak and peak <= own_peak) then
  own_log = open_log('second of ' .. caller.scheduler, now_ms)
end
me.full_for = 0

local spare, waiting_lanes = available, 0
for _, member in pairs(members) do
  if member ~= me and is_waiting(member) then
    spare = spare - due_to(member)
  end
  for _ in pairs(member.waiting) do
    waiting_lanes = waiting_lanes + 1
  end
end
local granted = math.min(math.max(spare, math.min(floor_of(me), available)), room_of(me))
if own_log then
  granted = math.min(granted, room_in_log(own_log, own_peak))
end

-- Within a member, each lane that has waited longer gets a token first.
local waited = me.waiting[caller.lane] and me.waiting[caller.lane].waited or 0
for _, lane in pairs(me.waiting) do
  if lane.waited > waited then
    granted = granted - 1
  end
end
granted = math.max(math.min(granted, wanted), 0)

local by_floor = math.min(granted, floor_of(me))
if granted > by_floor then
  -- Leads are kept relative to the member that was served last, and are bounded. So a member saves up no credit while
  -- it is idle or at its own limit, and owes nothing for a burst that nobody else wanted.
  local longest_lead = (2 + total * LONGEST_LEAD) / me.weight
  for _, member in pairs(members) do
    if member ~= me and member.priority == me.priority then
      local takes_part = member.idle < ACTIVE or is_waiting(member)
      member.lead = math.max(member.lead - me.lead, takes_part and -longest_lead or 0)
    end
  end
  me.lead = math.min((granted - by_floor) / me.weight, longest_lead)
end
state.tokens = state.tokens - granted
me.tokens = me.tokens - granted
me.floor_tokens = me.floor_tokens - by_floor
me.sending = me.sending + granted / RATE_PERIOD
local full_for = 0
if log then
  add_to_log(log, granted)
  full_for = wait_for_log(log, peak) / 1000
end
if own_log then
  add_to_log(own_log, granted)
  me.full_for = wait_for_log(own_log, own_peak) / 1000
end

local wait = 0
me.waiting[caller.lane] = nil
if granted < wanted then
  wait = (1 - me.tokens) / rate
  if full_for > 0 or me.full_for > 0 then
    wait = math.max(wait, (1 - state.tokens) / total, full_for, me.full_for)
  elseif me.tokens >= 1 or state.tokens < 1 then
    wait = math.max(wait, (1 - state.tokens % 1) / total)
  end
  -- Many lanes ask less often, so that together they make about a thousand calls a second at most.
  wait = math.min(math.max(wait, (waiting_lanes - 8) / 1000), LONGEST_WAIT)
  me.waiting[caller.lane] = {life = wait + LATENESS, waited = granted == 0 and waited or 0}
end
save()
return {granted, math.ceil(wait * 1000000)}
