package config

import (
	"slices"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/bufferbridge/bufferbridge/apilimit"
	"github.com/bufferbridge/bufferbridge/internal/config/schema"
)

// SchedulerSchema returns the JSON Schema of a scheduler's file.
func (c Catalog) SchedulerSchema() *jsonschema.Schema {
	return schema.File("BufferBridge: a scheduler's file", schema.Keys{
		schema.ByType("source", "The buffer, in which messages wait.", keysByType(c.SourceTypes)),
		schema.ByType("target", "Where messages are released to.", keysByType(c.TargetTypes)),
		schema.Block("rocketmq", "A RocketMQ buffer and target in one block, in place of source and target.", c.SourceTypes[BrokerRocketMQ].RocketMQBlockKeys),
		schema.Text("dead_letter_topic", "A topic on the buffer's cluster, for messages that have expired or that the target refuses."),
		schema.List("time_windows", "When messages are released, and how fast.", schema.Block("", "", c.windowKeys())),
		schema.Text("timezone", "The IANA zone of the windows. The default is the main file's."),
		schema.Block("expiry", "Keeps stale messages from being sent.", schema.Keys{
			schema.Text("max_age", "The age, from a message's first publication, past which it is not sent, such as 6h or 2d."),
			schema.Text("field", "The field that has a message's own time of expiry: RFC 3339, or epoch seconds or milliseconds."),
			schema.Choice("action", "What becomes of an expired message. The default is dead_letter.", ExpiryDeadLetter, ExpiryDrop, ExpiryDivert),
			divertTopicKey,
		}),
		schema.Block("budget", "Membership of one of the main file's budgets: its name, or a block.", schema.Keys{
			schema.Text("name", "The budget's name in the main file.").Required(),
			schema.Number("min_rate", "Messages a second that this member gets before priorities count."),
			schema.Number("priority", "From 1, which is served first, to 100. The default is 3."),
			schema.Number("weight", "Members of one priority share by weight. The default is 1."),
		}).OrText(),
		schema.List("backpressure", "Readings of the downstream that lower the rate.", schema.ByType("", "", backpressureKeys())),
		schema.Block("frequency_rules", "Limits for each key, such as 4 in 10 s for each user.", frequencyKeys()),
		schema.Block("api_rules", "Limits for each app and path.", c.apiKeys()),
		schema.Bool("accept_retention_loss", "Allows windows and pauses that keep messages waiting until the broker deletes them."),
		schema.Number("lanes", "How many forwarding loops run in parallel. The default is 1."),
		schema.Number("max_attempts", "How many failed sends, each while other messages arrive, dead-letter a message. The default is 16, or 5 for an HTTP target."),
		schema.Number("worker_threads", "The most concurrent receive calls from a lane to each RocketMQ broker. The default is 32."),
		schema.Number("scheduler_interval_seconds", "The longest back-off after an error. The default is 10."),
		optionsKey,
	})
}

var (
	optionsKey     = schema.Any("options", "The settings of a plug-in.")
	divertTopicKey = schema.Text("divert_topic", "A topic on the buffer's cluster, for the action divert.")
	actionKey      = schema.Choice("action", "What becomes of a message over the limit. The default is defer.",
		apilimit.Defer, apilimit.Divert, apilimit.Drop, apilimit.Observe)
)

func keysByType(types map[Broker]EndType) map[Broker]schema.Keys {
	keys := make(map[Broker]schema.Keys)
	for name, endType := range types {
		keys[name] = endType.Keys
	}
	return keys
}

func (c Catalog) windowKeys() schema.Keys {
	rate := schema.Number("rate", "Messages a second, over all lanes and workers. In a window with no burst, it is the most in any second. Fractions are allowed.")
	return schema.Keys{
		schema.Text("id", "A name or a number, unique in this file.").Required(),
		schema.Text("start", `When the window opens, such as "01:00".`).Required(),
		schema.Text("end", `When the window closes, such as "06:00" or "24:00".`).Required(),
		schema.Bool("overnight", "Lets the window cross midnight."),
		rate,
		burstKey,
		schema.Texts("days", "Weekdays, such as mon-fri; or with a calendar, workdays or restdays. The default is every day."),
		schema.Text("calendar", "One of the main file's calendars."),
		schema.Texts("days_of_month", "Days such as 1 and 10..15; -1 is the last day."),
		schema.Texts("also_dates", "Dates on which the window opens in any case. A range is 2027-02-01..2027-02-07."),
		schema.Texts("except_dates", "Dates on which the window stays closed. A range is 2027-02-01..2027-02-07."),
		schema.Number("max_messages", "A quota for each opening."),
		schema.Text("warm_up", "How long the rate takes to climb from a tenth to full, such as 5m."),
		schema.Bool("spread", "Sends what waits, or the quota, evenly over the opening."),
		schema.Bool("enable", "false leaves the window out."),
		schema.Choice("rate_limiter_type", "local (the default) gives each lane a share of the rate; with redis, the lanes share one bucket.",
			withPluginNames(c.Limiters, LimiterLocal, LimiterRedis)...),
		schema.Block("rate_limiter_config", "The limiter's settings: a block, or JSON in a string.", slices.Concat(schema.Keys{
			rate,
			burstKey,
			schema.Bool("strict", "Makes the rate the most in any second. It is the default for a window's own rate with no burst."),
			onErrorKey,
			schema.Text("script_path", "A Lua file to use in place of the built-in script."),
			schema.Text("script", "The text of a Lua script."),
			optionsKey,
		}, redisKeys)).OrText(),
	}
}

func backpressureKeys() map[BackpressureType]schema.Keys {
	common := schema.Keys{
		schema.Choice("on_error", "While there is no reading: hold (the default) sends nothing, allow ignores this entry.", OnErrorHold, OnErrorAllow),
		schema.Bool("observe", "Shows the rate that this entry would set, and has no effect."),
	}
	endpoint := slices.Concat(common, schema.Keys{
		schema.Text("url", "The URL to ask. The workers' --allow-http must list its host."),
		schema.Secret("url_ref", "a URL that is a secret"),
		schema.Map("header_refs", "Headers whose values are secrets.", schema.Secret("", "the header's value")),
		schema.TLS("tls"),
	})
	return map[BackpressureType]schema.Keys{
		BackpressureHealth: endpoint,
		BackpressureLag: slices.Concat(common, schema.Keys{
			schema.Text("group", "A consumer group of the target, or an NSQ channel.").Required(),
			schema.Number("max", "The most messages that the group may be behind.").Required(),
		}),
		BackpressurePrometheus: slices.Concat(endpoint, schema.Keys{
			schema.Text("query", "PromQL that gives one number, which rises with the rate.").Required(),
			schema.Number("max", "What the number must stay under.").Required(),
			schema.Number("min_rate", "A trickle that is always sent. The default is a hundredth of the window's rate."),
			schema.Text("delay", "How long the number takes to show a change of the rate. The default is the query's longest range, plus 15s."),
			schema.Text("max_age", "An older sample is an error. The default is 2m."),
		}),
	}
}

// ruleKeys returns the keys that frequency rules and API rules both have.
func ruleKeys() schema.Keys {
	return slices.Concat(schema.Keys{
		actionKey,
		divertTopicKey,
		schema.Text("resource", "Schedulers with the same resource and Redis share their counts. The default is the scheduler's name."),
		schema.Choice("store", "Where the counts are. The default is redis if this file names one, else memory.", StoreMemory, StoreRedis, storeCluster),
		schema.Bool("accept_lost_counts", "Allows periods over an hour in a store that can lose its counts."),
		onErrorKey,
		schema.Number("redis_pool_size", "A lane's connections. The default is 4."),
		schema.Number("redis_min_idle", "The fewest idle connections."),
		schema.Number("redis_max_idle", "The most idle connections."),
		schema.Text("redis_timeout", "The longest call to Redis, such as 50ms."),
		schema.Text("redis_pool_wait", "The longest wait for a free connection."),
	}, redisKeys)
}

func frequencyKeys() schema.Keys {
	return append(schema.Keys{
		schema.List("rules", "A message must pass every rule.", schema.Block("", "", schema.Keys{
			schema.Text("period", "A length that slides, such as 10s; or day, week or month by the calendar.").Required(),
			schema.Number("threshold", "Messages in a period.").Required(),
			schema.Texts("fields", "The fields whose values make the key, such as [uid].").Required(),
			schema.Text("name", "A name for status and the metrics."),
			schema.Number("code", "Your own number, for explanations."),
			actionKey,
			divertTopicKey,
		})).Required(),
		schema.Texts("record_fields", "Fields that are stored with each entry, to explain later hits."),
	}, ruleKeys()...)
}

func (c Catalog) apiKeys() schema.Keys {
	return append(schema.Keys{
		schema.Text("app_field", "The field that has the calling app.").Required(),
		schema.Text("url_field", "The field that has the URL or the path.").Required(),
		schema.Any("configs", "The limits, such as [{appId: shop, limits: [{api: /v1/user, limit: 50}]}]."),
		schema.Text("file", "A file that has the limits."),
		schema.Block("zookeeper", "A node of ZooKeeper that has the limits.", schema.Keys{
			schema.Texts("address", "host:port, or several.").Required(),
			schema.Text("path", "The default is /com/eudemon/ratelimit."),
		}),
		schema.Text("source", "A plug-in that gives the limits."),
		optionsKey,
		schema.Choice("parser", "By default, YAML and JSON are both read.", withPluginNames(c.RuleParsers, "yaml", "json")...),
		schema.Choice("matcher", "How a path finds its limit.", withPluginNames(c.RuleMatchers, "tree")...),
	}, ruleKeys()...)
}
