package config

import (
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"
)

// walkProject calls visit with each of the project's files that has one of the extensions.
func walkProject(t *testing.T, extensions []string, visit func(path, text string)) {
	t.Helper()
	project := os.DirFS("../..")
	require.NoError(t, fs.WalkDir(project, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !slices.Contains(extensions, filepath.Ext(path)) {
			return err
		}
		text, err := fs.ReadFile(project, path)
		visit(path, string(text))
		return err
	}))
}

// keysInSource returns every key that a reader may ask for by name.
func keysInSource(t *testing.T) map[string]bool {
	t.Helper()
	call := regexp.MustCompile(`\.(?:Get|Require)\((\w+ ?\+ ?)?"([a-z_0-9]+)"`)
	keys := make(map[string]bool)
	walkProject(t, []string{".go"}, func(_, text string) {
		for _, match := range call.FindAllStringSubmatch(text, -1) {
			keys[match[2]] = true
			if match[1] != "" {
				keys["buffer_consumer_"+match[2]], keys["target_producer_"+match[2]] = true, true
			}
		}
	})
	return keys
}

// schemaBlock is a block that a schema describes.
type schemaBlock struct {
	path string
	keys []string
	// within returns a file's lines for the block, given the block's own keys.
	within func(keys string) string
}

// blocksOf returns the blocks in a schema. In place of the schema's value, the function within takes any YAML.
func blocksOf(s *jsonschema.Schema, path string, within func(value string) string) (blocks []schemaBlock) {
	switch {
	case s.Items != nil:
		return blocksOf(s.Items, path, func(value string) string { return within("[" + value + "]") })
	case s.Properties == nil && s.AdditionalProperties != nil:
		return blocksOf(s.AdditionalProperties, path, func(value string) string { return within("{a: " + value + "}") })
	case s.AllOf != nil:
		for _, choice := range s.AllOf {
			name := choice.If.Properties["type"].Enum[0].(string)
			blocks = append(blocks, blocksOf(choice.Then, path+"("+name+")", func(value string) string {
				return within("{type: " + name + ", " + value[1:])
			})...)
		}
		return blocks
	case s.Properties == nil:
		return nil
	}
	for name, value := range s.Properties {
		blocks = append(blocks, blocksOf(value, path+"."+name, func(value string) string {
			return within("{" + readOnlyBeside[name] + name + ": " + value + "}")
		})...)
	}
	return append(blocks, schemaBlock{path, s.PropertyOrder, func(keys string) string { return within("{" + keys + "}") }})
}

// readOnlyBeside has the keys without which a block is not read.
var readOnlyBeside = map[string]string{"oauthbearer": "sasl: {mechanism: oauthbearer}, ", "rate_limiter_config": "rate_limiter_type: redis, "}

// notInSchemas has the keys that a reader knows only in order to refuse them, to warn of them, or for `render`'s JSON.
var notInSchemas = regexp.MustCompile(`(\.bucket_key|\.redis_password_in_file|\.calendar_days|\(nsq\)\.ordering|` +
	`^\.budget\.(rate|burst|strict|on_error|redis_\w+)|^\.time_windows\.rate_limiter_config\.options|^\.options)$`)

func TestTheSchemasAndTheReaderHaveTheSameKeys(t *testing.T) {
	candidates, catalog := keysInSource(t), BuiltInCatalog()
	asIs := func(value string) string { return value }
	files := map[string][]schemaBlock{"conf.yml": blocksOf(catalog.MainSchema(), "", asIs), "a.yml": blocksOf(catalog.SchedulerSchema(), "", asIs)}
	require.Greater(t, len(files["a.yml"]), 40)
	for _, block := range slices.Concat(files["conf.yml"], files["a.yml"]) {
		for _, key := range block.keys {
			candidates[key] = true
		}
	}
	for file, blocks := range files {
		for _, block := range blocks {
			for key := range candidates {
				if key == "type" && strings.HasSuffix(block.path, ")") || notInSchemas.MatchString(block.path+"."+key) {
					continue
				}
				refused := isUnknownKey(file, block.within(key+": ~"), key, catalog)
				if refused == slices.Contains(block.keys, key) {
					t.Errorf("%s%s.%s: is in the schema: %t; the reader knows it: %t", file, block.path, key, refused, !refused)
				}
			}
		}
	}
}

func isUnknownKey(file, text, key string, catalog Catalog) bool {
	r := new(report)
	top := r.document([]byte(text), asWritten)
	if file == "conf.yml" {
		Loader{Catalog: catalog}.readMainKeys(top, new(Set), &calendarReader{files: new(files)})
	} else {
		schedulerReader{catalog: catalog, files: new(files), passwords: make(map[RedisOwner]string)}.read(top, &Scheduler{Type: TypeRocketMQ})
	}
	return slices.ContainsFunc(r.problems, func(p Problem) bool {
		return strings.HasSuffix("."+p.Key, "."+key) && strings.HasPrefix(p.Message, "unknown key")
	})
}

// asJSON converts YAML as an editor does, which takes dates for text.
func asJSON(t *testing.T, text string) (document map[string]any) {
	t.Helper()
	var top yaml.Node
	require.NoError(t, yaml.Unmarshal([]byte(text), &top), text)
	var untagDates func(*yaml.Node)
	untagDates = func(node *yaml.Node) {
		if node.Tag == "!!timestamp" {
			node.Tag = "!!str"
		}
		for _, child := range node.Content {
			untagDates(child)
		}
	}
	untagDates(&top)
	require.NoError(t, top.Decode(&document), text)
	return document
}

// resolve takes the schema through JSON, as it is printed.
func resolve(t *testing.T, s *jsonschema.Schema) *jsonschema.Resolved {
	t.Helper()
	printed, err := json.Marshal(s)
	require.NoError(t, err)
	var parsed jsonschema.Schema
	require.NoError(t, json.Unmarshal(printed, &parsed))
	resolved, err := parsed.Resolve(nil)
	require.NoError(t, err)
	return resolved
}

func TestEverySampleAndEveryConfigInTheDocsFitsTheSchemas(t *testing.T) {
	mainSchema := BuiltInCatalog().MainSchema()
	mainSchema.Required = nil // A page may show a part of the file.
	main, scheduler := resolve(t, mainSchema), resolve(t, BuiltInCatalog().SchedulerSchema())
	checked := 0
	check := func(path, text string) {
		document := asJSON(t, text)
		isMainKey := func(key string) bool { return key != "timezone" && mainSchema.Properties[key] != nil }
		schema := scheduler
		if slices.ContainsFunc(slices.Collect(maps.Keys(document)), isMainKey) {
			schema = main
		}
		if err := schema.Validate(document); err != nil {
			t.Errorf("%s: %v\n%s", path, err, text)
		}
		checked++
	}
	isConfig := regexp.MustCompile(`(?m)^(schedulers|time_windows):`)
	walkProject(t, []string{".yml"}, func(path, text string) {
		if isConfig.MatchString(text) && !strings.HasPrefix(path, "examples/plugins/") && !strings.Contains(path, "testdata") {
			check(path, text)
		}
	})
	isOtherProgram := regexp.MustCompile(`(?m)^(scrape_configs|rule_files|configs):`)
	walkProject(t, []string{".md"}, func(path, text string) {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(text, -1) {
			if !isOtherProgram.MatchString(block[1]) && path != "docs/extending.md" { // Its types are plug-ins.
				check(path, block[1])
			}
		}
	})
	require.Greater(t, checked, 25)
}

func TestTheSchemaRefusesMistakes(t *testing.T) {
	scheduler := resolve(t, BuiltInCatalog().SchedulerSchema())
	const window = `time_windows: [{id: 1, start: "01:00", end: "06:00", `
	for text, valid := range map[string]bool{
		window + `rate: "${RATE:-5}", x-note: 1}]`:             true,
		window + `rate: fast}]`:                                false,
		window + `rates: 5}]`:                                  false,
		`target: {type: kafka, address: a, topic: b}`:          true,
		`target: {type: kafka, address: a}`:                    false,
		`target: {type: kafka, address: a, topic: b, url: c}`:  false,
		`target: {type: http, url_ref: "https://example.com"}`: false,
	} {
		require.Equal(t, valid, scheduler.Validate(asJSON(t, text)) == nil, text)
	}
}
