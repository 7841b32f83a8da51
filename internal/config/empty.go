package config

import (
	"cmp"

	"github.com/bufferbridge/bufferbridge/internal/yamltext"
)

// whenEmpty describes the effect of leaving a key without a value, for the keys that limit or protect something.
// Required keys, days and rate_limiter_config are not listed, because for them an empty value is an error.
var whenEmpty = map[string]string{
	"max_messages":               "the window has no quota",
	"burst":                      "the default burst applies",
	"warm_up":                    "the window opens at its full rate",
	"also_dates":                 "no date is added",
	"expiry":                     "messages never expire",
	"max_age":                    "no age is too old",
	"spread":                     "nothing is spread",
	"budget":                     "the scheduler is in no budget",
	"backpressure":               "there is no backpressure",
	"except_dates":               "no date is left out",
	"rate_limiter_type":          "the limiter is local",
	"tag_filter":                 "messages with any tag are forwarded",
	"buffer_consumer_tag_filter": "messages with any tag are forwarded",
	"frequency_rules":            "no frequency rule applies",
	"api_rules":                  "no API rule applies",
	"action":                     "the default action applies",
	"timezone":                   "the windows are in the default zone",
}

// warnIfEmpty warns of a key that has no value, as a template can leave it. For the keys in whenEmpty, it also warns
// of an empty string.
func (v Value) warnIfEmpty(key string) {
	effect, limits := whenEmpty[key]
	if isNull(v.node) || limits && yamltext.IsBlank(v.node) {
		v.warnOnce("has no value, so " + cmp.Or(effect, "it is ignored") + ": give it one, or remove the key")
	}
}
