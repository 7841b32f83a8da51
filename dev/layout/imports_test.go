package layout

import (
	"go/parser"
	"go/token"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/bufferbridge/bufferbridge/"

// The compiler refuses only a cycle of packages. This refuses one of folders, such as a package that imports
// a sibling of one of its own users.
func TestImportsRunOneWayBetweenFolders(t *testing.T) {
	imports := importsOfFolders(t)
	require.Contains(t, imports["internal/forward"], "broker")

	checked := make(map[string]bool)
	var follow func(chain []string)
	follow = func(chain []string) {
		folder := chain[len(chain)-1]
		for _, next := range imports[folder] {
			require.NotContains(t, chain, next, "these folders import each other")
			if !checked[next] {
				follow(append(slices.Clip(chain), next))
			}
		}
		checked[folder] = true
	}
	for folder := range imports {
		follow([]string{folder})
	}
}

func importsOfFolders(t *testing.T) map[string][]string {
	t.Helper()
	imports := make(map[string][]string)
	for _, name := range files(t, ".go") {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, read(t, name), parser.ImportsOnly)
		require.NoError(t, err)
		from := folderOf(path.Dir(name))
		for _, spec := range file.Imports {
			imported, isOurs := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
			if isOurs && folderOf(imported) != from {
				imports[from] = append(imports[from], folderOf(imported))
			}
		}
	}
	return imports
}

// folderOf returns the folder at the top, or in internal, that has a package. The contracts in broker are a leaf whose path
// is promised to users, so they count apart from the brokers beneath them.
func folderOf(pkg string) string {
	top, rest, _ := strings.Cut(pkg, "/")
	if top == "broker" && rest != "" {
		return "the brokers"
	}
	if top != "internal" {
		return top
	}
	name, _, _ := strings.Cut(rest, "/")
	return path.Join(top, name)
}
