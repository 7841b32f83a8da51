package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/bufferbridge/bufferbridge/apilimit"
)

// maxLaneRuleBytes limits the size of the rules, summed over all lanes. Each lane's input has a copy of the rules, and
// all the inputs go to Temporal in one message.
const maxLaneRuleBytes = 1 << 20

func (r schedulerReader) readAPIRules(v Value, s *Scheduler) *APIRules {
	b := v.Block()
	if b == nil {
		return nil
	}
	defer b.Done()
	app := b.Require("app_field", "app_id")
	url := b.Require("url_field", "url")
	matcher := b.Get("matcher")
	a := &APIRules{
		Resource:  b.Get("resource").resource(s),
		AppField:  app.fieldName(app.Text()),
		URLField:  url.fieldName(url.Text()),
		Reaction:  r.readReaction(b, s, Reaction{}),
		RuleStore: r.readRuleStore(b, s, OwnerAPIRules),
		Configs:   []apilimit.App{},
	}
	newMatcher := apilimit.NewTree
	matcherName := Choice(matcher, withPluginNames(r.catalog.RuleMatchers, "tree")...)
	if matcherName != "tree" && matcherName != "" {
		a.Matcher = matcherName
		newMatcher = r.catalog.RuleMatchers[matcherName]
	}

	rules, from, err := r.findLimits(b)
	if err == nil {
		_, err = apilimit.New(rules, apilimit.Options{NewMatcher: newMatcher})
	}
	if err != nil {
		from.fail(err)
		return a
	}
	for _, warning := range rules.Warnings() {
		problem := from.problem(warning)
		problem.Warning = true
		b.report.add(problem)
	}
	a.Configs = append(a.Configs, rules.Configs...)
	if len(a.Configs) == 0 && !from.unread {
		from.key.Redacted().Warn("has no limits, so every call is allowed")
	}
	// A worker decides whether to refuse these, because it knows whether the scheduler already runs with them.
	if err := a.CheckUnits(); err != nil && r.files != nil {
		from.key.Redacted().Warn(err.Error())
	}
	diverting := (&Scheduler{APIRules: a}).DivertTopics()
	if a.DivertTopic == "" && (len(diverting) > 0 || a.Action == apilimit.Divert) {
		b.Get("divert_topic").Fail("is missing, and a limit diverts: add a line such as divert_topic: ORDERS_EXCESS")
	}
	encoded, _ := json.Marshal(a.Configs)
	if len(encoded)*s.Lanes > maxLaneRuleBytes {
		from.key.Redacted().Fail("comes to %d bytes of JSON for each of %d lanes, and the limit is %d in all",
			len(encoded), s.Lanes, maxLaneRuleBytes)
	}
	return a
}

// limitsOrigin is where the API limits were read from, so that a problem in them can be reported there.
type limitsOrigin struct {
	key Value
	// file names the file or the rule source that has the limits. It is empty if they are in the scheduler's own file.
	file string
	// unread is true if the limits are in a rule source and the load is offline.
	unread bool
}

func (p limitsOrigin) fail(err error) {
	fault, located := errors.AsType[*apilimit.RuleError](err)
	if located {
		p.key.report.add(p.problem(fault))
	} else {
		p.key.Fail("%v", err)
	}
}

func (p limitsOrigin) problem(fault *apilimit.RuleError) Problem {
	if p.file != "" {
		return Problem{File: p.file, Line: fault.Line, Message: fault.Err.Error()}
	}
	p.key.line = cmp.Or(fault.Line, p.key.line)
	return p.key.Redacted().problem(fault.Err.Error())
}

// findLimits reads the API limits from the place that the block names: inline, a file, ZooKeeper or a plug-in.
func (r schedulerReader) findLimits(b *Block) (rules apilimit.Rules, from limitsOrigin, err error) {
	inline, file, zooKeeper, plugin := b.Get("configs"), b.Get("file"), b.Get("zookeeper"), b.Get("source")
	parse := r.parser(b.Get("parser"))
	source := r.ruleSource(zooKeeper, plugin, b.Get("options"))
	given := slices.DeleteFunc([]Value{inline, file, zooKeeper, plugin}, func(v Value) bool { return v.node == nil })
	if len(given) != 1 {
		from.key = b.Value
		return rules, from, errors.New("give the limits in one of configs, file, zookeeper and source")
	}

	from.key = given[0]
	var text []byte
	switch {
	case inline.node != nil:
		top := &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: "configs"}, inline.node}}
		err = rules.UnmarshalYAML(top)
		return rules, from, err
	case r.files == nil:
		err = errors.New("a worker reads no rules by itself: put them in the key configs, as `bufferbridge render` does")
	case from.key.Absent() || from.key.node.Kind == yaml.ScalarNode && from.key.Text() == "":
		err = errors.New("is empty: fill it in, or remove it")
	case file.node != nil:
		from.file, text, err = r.files.find(file)
		if err == nil && strings.TrimSpace(string(text)) == "" {
			err = errors.New("the file is empty: for no limits, write configs: [] in it")
		}
	case source == RuleSource{}: // ruleSource has reported the error.
	case r.files.sources == nil:
		from.unread = true
		from.key.Warn("is not read offline: `bufferbridge doctor` checks the limits there")
	default:
		reading := r.files.fetch(source)
		from.file = source.String()
		text, err = reading.Text, reading.Err
		if err != nil && reading.Stale {
			// The status page and the alerts must show this as an error, but the scheduler stays valid with its last
			// limits. So the problem bypasses report.add, which would count it against the file.
			problem := Problem{File: from.file, Message: "cannot be read, so the limits stay as they were: " + err.Error()}
			b.report.problems = append(b.report.problems, problem)
			err = nil
		}
	}
	if err == nil && text != nil {
		rules, err = parse(text)
	}
	return rules, from, err
}

func (r schedulerReader) parser(v Value) apilimit.Parser {
	name := Choice(v, withPluginNames(r.catalog.RuleParsers, "yaml", "json")...)
	if parse, isPlugin := r.catalog.RuleParsers[name]; isPlugin {
		return parse
	}
	return apilimit.Parse
}

// ruleSource reads the keys that name a rule source. It returns the zero value if they name none, or have an error.
func (r schedulerReader) ruleSource(zooKeeper, plugin, options Value) (source RuleSource) {
	before := plugin.report.errors
	if !zooKeeper.Absent() && zooKeeper.node.Kind == yaml.ScalarNode {
		zooKeeper.Fail(`write it as {address: "127.0.0.1:2181", path: /com/eudemon/ratelimit}`)
	} else if b := zooKeeper.Block(); b != nil {
		path := b.Get("path")
		source = RuleSource{Type: SourceZooKeeper, Address: b.Require("address", `"127.0.0.1:2181"`).Addresses(","), Path: path.Text()}
		if source.Path != "" && (!strings.HasPrefix(source.Path, "/") || strings.HasSuffix(source.Path, "/")) {
			path.Fail("write a node's path, which begins with / and does not end with one")
		}
		b.Done()
	}
	name := strings.ToLower(plugin.Text())
	switch {
	case r.catalog.RuleSources[name] != nil:
		source = RuleSource{Type: name, Options: string(options.Options(r.catalog.RuleSources[name]))}
	case name != "":
		plugin.Fail("this build has no such plug-in: for a file write file: PATH, and for ZooKeeper zookeeper: {address: HOST:PORT}")
	case !options.Absent():
		options.Fail("belongs with the key source")
	}
	if plugin.report.errors > before {
		return RuleSource{}
	}
	return source
}
