package config

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/bufferbridge/bufferbridge/apilimit"
	"github.com/bufferbridge/bufferbridge/apilimit/zookeeper"
	"github.com/bufferbridge/bufferbridge/internal/keys"
)

// SourceZooKeeper is the built-in type of RuleSource.
const SourceZooKeeper = "zookeeper"

// RuleSource is a place, other than a file, that API rules come from.
type RuleSource struct {
	Type          string
	Address, Path string // of ZooKeeper
	Options       string // of a plug-in, as JSON
}

// String names the source. A Problem shows it in place of a file name.
func (s RuleSource) String() string {
	if s.Type == SourceZooKeeper {
		return "zookeeper://" + s.Address + cmp.Or(s.Path, zookeeper.DefaultPath)
	}
	return "source " + s.Type
}

// SourceReading is the result of the latest read of a RuleSource.
type SourceReading struct {
	Text []byte
	Err  error
	// Stale is true if the read failed, and Text is from an earlier read.
	Stale bool
}

// limitsReader reads the keys of api_rules that say where the limits are.
type limitsReader struct {
	*reader
	parser string
	// source is the zero value if the keys name none, or have an error.
	source RuleSource
}

func (r *limitsReader) keys() keys.Set {
	var errorsBefore int
	anything := keys.Anything("", keys.Value.Node)
	return keys.Set{
		keys.ByHand("configs", anything, "The limits, such as `[{appId: shop, limits: [{api: /v1/user, limit: 50}]}]`. Give this, or one of the next three."),
		keys.ByHand("file", keys.Text, "A file that has the key `configs`."),
		keys.Check(func(b *keys.Block) { errorsBefore = b.Report().Errors() }),
		keys.Optional(&r.source, "zookeeper", keys.As(zooKeeperBlock, readZooKeeper), "A node with the text of such a file."),
		keys.ByHand("source", keys.Text, "A plug-in that gives that text."),
		keys.ByHand("options", anything, "For that plug-in."),
		keys.Check(func(b *keys.Block) {
			r.readPlugin(b.Get("source"), b.Get("options"))
			if b.Report().Errors() > errorsBefore {
				r.source = RuleSource{}
			}
		}),
		keys.Optional(&r.parser, "parser", keys.Choice(withPlugins(r.catalog.RuleParsers, "yaml", "json")...), "Either reads both. Any other is a plug-in."),
	}
}

var zooKeeperBlock = keys.BlockOf(func(source *RuleSource) keys.Set {
	source.Type = SourceZooKeeper
	return keys.Set{
		keys.Required(&source.Address, "address", keys.Addresses(","), `"127.0.0.1:2181"`, "One that answers is enough."),
		keys.Optional(&source.Path, "path", keys.Text.Implying(zookeeper.DefaultPath), "The node."),
		keys.Check(func(b *keys.Block) {
			if source.Path != "" && (!strings.HasPrefix(source.Path, "/") || strings.HasSuffix(source.Path, "/")) {
				b.Get("path").Fail("write a node's path, which begins with / and does not end with one")
			}
		}),
	}
})

func readZooKeeper(v keys.Value) RuleSource {
	if v.IsScalar() {
		v.Fail(`write it as {address: "127.0.0.1:2181", path: /com/eudemon/ratelimit}`)
		return RuleSource{}
	}
	return zooKeeperBlock.Read(v)
}

func (r *limitsReader) readPlugin(plugin, options keys.Value) {
	name := strings.ToLower(plugin.Text())
	switch {
	case r.catalog.RuleSources[name] != nil:
		r.source = RuleSource{Type: name, Options: string(options.Options(r.catalog.RuleSources[name]))}
	case name != "":
		plugin.Fail("this build has no such plug-in: for a file write file: PATH, and for ZooKeeper zookeeper: {address: HOST:PORT}")
	case !options.Absent():
		options.Fail("belongs with the key source")
	}
}

// limitsOrigin is where the API limits were read from, so that a problem in them can be reported there.
type limitsOrigin struct {
	key keys.Value
	// file names the file or the rule source that has the limits. It is empty if they are in the scheduler's own file.
	file string
	// unread is true if the limits are in a rule source and the load is offline.
	unread bool
}

func (p limitsOrigin) fail(err error) {
	fault, located := errors.AsType[*apilimit.RuleError](err)
	if located {
		p.key.Report().Add(p.problem(fault))
	} else {
		p.key.Fail("%v", err)
	}
}

func (p limitsOrigin) problem(fault *apilimit.RuleError) keys.Problem {
	if p.file != "" {
		return keys.Problem{File: p.file, Line: fault.Line, Message: fault.Err.Error()}
	}
	problem := p.key.Redacted().Problem(fault.Err.Error())
	problem.Line = cmp.Or(fault.Line, problem.Line)
	return problem
}

// find reads the API limits from the place that the block names: inline, a file, ZooKeeper or a plug-in.
func (r *limitsReader) find(b *keys.Block) (rules apilimit.Rules, from limitsOrigin, err error) {
	inline, file, zooKeeper, plugin := b.Get("configs"), b.Get("file"), b.Get("zookeeper"), b.Get("source")
	given := slices.DeleteFunc([]keys.Value{inline, file, zooKeeper, plugin}, func(v keys.Value) bool { return !v.Given() })
	if len(given) != 1 {
		from.key = b.Value
		return rules, from, errors.New("give the limits in one of configs, file, zookeeper and source")
	}

	from.key = given[0]
	var text []byte
	switch {
	case inline.Given():
		top := &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: "configs"}, inline.Node()}}
		err = rules.UnmarshalYAML(top)
		return rules, from, err
	case r.files == nil:
		err = errors.New("a worker reads no rules by itself: put them in the key configs, as `bufferbridge render` does")
	case from.key.Absent() || from.key.IsScalar() && from.key.Text() == "":
		err = errors.New("is empty: fill it in, or remove it")
	case file.Given():
		from.file, text, err = r.files.Find(file)
		if err == nil && strings.TrimSpace(string(text)) == "" {
			err = errors.New("the file is empty: for no limits, write configs: [] in it")
		}
	case r.source == RuleSource{}: // Its keys have an error.
	default:
		text, err = r.fetch(&from)
	}
	if err != nil || text == nil {
		return rules, from, err
	}
	parse, isPlugin := r.catalog.RuleParsers[r.parser]
	if !isPlugin {
		parse = apilimit.Parse
	}
	rules, err = parse(text)
	return rules, from, err
}

func (r *limitsReader) fetch(from *limitsOrigin) ([]byte, error) {
	reading, online := r.files.Fetch(r.source)
	if !online {
		from.unread = true
		from.key.Warn("is not read offline: `bufferbridge doctor` checks the limits there")
		return nil, nil
	}
	from.file = r.source.String()
	if reading.Err == nil || !reading.Stale {
		return reading.Text, reading.Err
	}
	// The status page and the alerts must show this as an error, but the scheduler stays valid with its last limits. So
	// the problem bypasses Report.Add, which would count it against the file.
	report := from.key.Report()
	report.Problems = append(report.Problems, keys.Problem{File: from.file, Message: "cannot be read, so the limits stay as they were: " + reading.Err.Error()})
	return reading.Text, nil
}
