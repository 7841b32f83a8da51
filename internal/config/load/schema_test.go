package load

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
	project := os.DirFS("../../..")
	require.NoError(t, fs.WalkDir(project, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !slices.Contains(extensions, filepath.Ext(path)) {
			return err
		}
		text, err := fs.ReadFile(project, path)
		visit(path, string(text))
		return err
	}))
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
	mainSchema := builtIn.MainFile().Schema()
	mainSchema.Required = nil // A page may show a part of the file.
	main, scheduler := resolve(t, mainSchema), resolve(t, builtIn.SchedulerFile().Schema())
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
	scheduler := resolve(t, builtIn.SchedulerFile().Schema())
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
