package config

import (
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/bufferbridge/bufferbridge/internal/config/schema"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// MainSchema returns the JSON Schema of the main file.
func (c Catalog) MainSchema() *jsonschema.Schema {
	return schema.File("BufferBridge: the main file", schema.Keys{
		schema.Text("timezone", "The IANA zone of the schedulers that name none, such as Asia/Shanghai."),
		schema.List("schedulers", "The schedulers. Each has a file of its own.", schema.Block("", "", schema.Keys{
			schema.Text("name", "Unique within the Temporal namespace.").Required(),
			schema.Text("config_file", "The path of the scheduler's file, from this file's folder."),
			schema.Bool("enabled", "false stops the scheduler, and its file is not read."),
			schema.Choice("type", "Leave this out, unless the scheduler is a plug-in.", withPluginNames(c.Schedulers, TypeRocketMQ)...),
		})).Required(),
		schema.Map("budgets", "Rates that several schedulers share, by name.", schema.Block("", "", append(schema.Keys{
			schema.Number("rate", "Messages a second, over all members.").Required(),
			burstKey,
			schema.Bool("strict", "Makes the rate the most in any second. It is the default with no burst."),
			onErrorKey,
		}, redisKeys...))),
		schema.Map("calendars", "Calendars of days off and working days, by name.", schema.Block("", "", schema.Keys{
			schema.Texts("files", "iCalendar, JSON or CSV files of holidays, or lists of dates. Where two differ on a date, the later holds."),
			schema.Texts("include", "Keeps only the events whose title has one of these texts."),
			schema.Texts("exclude", "Leaves out the events whose title or kind has one of these texts."),
			schema.Texts("description", "Keeps only the events whose kind, or the first line of whose description, has one of these texts, such as Public holiday."),
			schema.Texts("working", "An event whose title has one of these texts is a working day. The default suits holiday-cn."),
			schema.Text("encoding", "The encoding of the files that have no byte order mark, such as shift_jis or gbk. The default is utf-8."),
			schema.Texts("years", "The years whose holidays are complete, such as 2027 or 2027..2030. By default the dates tell."),
			schema.Choice("when_unknown", "In any other year: hold (the default) keeps the windows closed, weekdays goes by the weekend.",
				window.Hold, window.Weekdays),
			schema.Texts("weekend", "The usual rest days. The default is [sat, sun]."),
			schema.Any("days_off", "More days off: a list of dates, or a block of dates and their names."),
			schema.Any("working_days", "More working days: a list of dates, or a block of dates and their names."),
		})),
	})
}

var (
	burstKey   = schema.Number("burst", "The most messages that may go at once, on top of the rate. Without it, the rate is the most in any second, except inside rate_limiter_config.")
	onErrorKey = schema.Choice("on_error", "While Redis fails: hold (the default) sends nothing, local counts in each worker, allow has no limit.",
		OnErrorHold, OnErrorLocal, OnErrorAllow)

	redisKeys = schema.Keys{
		schema.Texts("redis_address", "host:port; several for Sentinel and Cluster. The default is the workers' --limiter_redis_address."),
		schema.Choice("redis_mode", "The default is single.", RedisSingle, RedisSentinel, RedisCluster),
		schema.Text("redis_master_name", "The master that the sentinels watch."),
		schema.Number("redis_db", "The database's number. The default is 0."),
		schema.Text("redis_username", "An ACL user."),
		schema.Secret("redis_password_ref", "the password"),
		schema.Secret("redis_sentinel_password_ref", "the sentinels' password"),
		schema.Text("redis_password", "The password itself. Each worker then needs a copy of this file, so prefer redis_password_ref."),
		schema.TLS("redis_tls"),
	}
)
