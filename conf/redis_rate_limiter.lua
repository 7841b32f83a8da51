-- BufferBridge's token bucket. A copy is built into the binary; to run an edited one, name it in
-- a window's script_path.
--
-- KEYS[1]  the bucket, a hash
-- ARGV[1]  capacity
-- ARGV[2]  tokens per second
-- ARGV[3]  the caller's time in ms; unused, since workers' clocks differ and Redis has only one
-- ARGV[4]  seconds until an unused bucket expires
-- ARGV[5]  tokens wanted
-- ARGV[6]  present if the caller can also take the second form of answer
-- Returns the number of tokens granted, or {that number, microseconds until there is another token}.
-- With the first form the caller has to poll, which loses some of the rate when the capacity is 1.
local capacity, rate = tonumber(ARGV[1]), tonumber(ARGV[2])
local ttl, wanted = tonumber(ARGV[4]) or 3600, tonumber(ARGV[5]) or 1

local clock = redis.call('TIME')
local now = clock[1] * 1000 + clock[2] / 1000

local stored = redis.call('HMGET', KEYS[1], 'tokens', 'last_refill_ms', 'rate')
local level = capacity
if stored[1] and stored[2] then
  -- Time already past earns at the rate it had, so raising the rate does not refill the bucket.
  local earned = math.max(now - stored[2], 0) / 1000 * (tonumber(stored[3]) or rate)
  level = math.min(stored[1] + earned, capacity)
end

local granted = math.max(math.min(math.floor(level), wanted), 0)

-- Formatted here because Lua's own 14 digits would round the microseconds away.
redis.call('HSET', KEYS[1], 'tokens', string.format('%.9f', level - granted),
  'last_refill_ms', string.format('%.3f', now), 'rate', ARGV[2])
redis.call('EXPIRE', KEYS[1], ttl)
if not ARGV[6] then return granted end
return {granted, math.ceil(math.max(1 - (level - granted), 0) / rate * 1000000)}
