-- A log of the tokens that were granted in the last second, as in lastsecond.go. It is kept in the hash KEYS[1], beside
-- the fields of the script that follows. Times are in milliseconds.
--
-- The field NAME is "OLDEST NEXT TOKENS": the range of the entries' numbers, and the sum of their tokens.
-- The field "NUMBER NAME" is an entry, "TIME TOKENS". So a call touches only the two ends of the log.
local LOG_LENGTH = 1020

local function entry_field(log, number) return string.format('%.0f %s', number, log.name) end

local function save_log(log)
  if log.tokens == 0 then
    redis.call('HDEL', KEYS[1], log.name)
  else
    redis.call('HSET', KEYS[1], log.name, string.format('%.0f %.0f %.0f', log.oldest, log.next, log.tokens))
  end
end

-- Reads a log, and removes the entries that no longer count.
local function open_log(name, now)
  local oldest, next, tokens = string.match(redis.call('HGET', KEYS[1], name) or '0 0 0', '(%S+) (%S+) (%S+)')
  local log = {name = name, now = now, oldest = tonumber(oldest), next = tonumber(next), tokens = tonumber(tokens)}
  while log.oldest < log.next do
    local field = entry_field(log, log.oldest)
    local at, granted = string.match(redis.call('HGET', KEYS[1], field), '(%S+) (%S+)')
    local age = now - tonumber(at)
    -- An entry can be in the future if the clock was set back. It must not block the log for as long as that.
    if math.abs(age) < LOG_LENGTH then
      log.frees_in = LOG_LENGTH - age
      break
    end
    redis.call('HDEL', KEYS[1], field)
    log.oldest, log.tokens = log.oldest + 1, log.tokens - tonumber(granted)
  end
  if log.oldest > tonumber(oldest) then
    save_log(log)
  end
  return log
end

local function room_in_log(log, peak) return math.max(peak - log.tokens, 0) end

local function add_to_log(log, tokens)
  if tokens > 0 then
    redis.call('HSET', KEYS[1], entry_field(log, log.next), string.format('%.3f %.0f', log.now, tokens))
    log.next, log.tokens, log.frees_in = log.next + 1, log.tokens + tokens, log.frees_in or LOG_LENGTH
    save_log(log)
  end
end

-- Returns 0 if there is room for a token, and otherwise the time until the oldest entry stops counting.
local function wait_for_log(log, peak) return log.tokens < peak and 0 or log.frees_in end

