package keys

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"
)

// File is the declaration of a kind of file.
type File struct {
	// Title is such as "the main file".
	Title string
	Keys  Set
	// Places has plainer names for some of its blocks, by their paths. The top level has the path "".
	Places map[string]string
}

// Hints returns the blocks in which a key is valid.
type Hints func(key string) (blocks []string)

// HintsFrom calls declare only once a hint is needed.
func HintsFrom(declare func() []File) Hints {
	index := sync.OnceValue(func() map[string][]string {
		blocks := make(map[string][]string)
		for _, file := range declare() {
			file.index(blocks, file.Keys, "")
		}
		return blocks
	})
	return func(key string) []string { return index()[key] }
}

func (f File) index(blocks map[string][]string, declared Set, path string) {
	place := cmp.Or(f.Places[path], path)
	for _, key := range declared.listed() {
		if !slices.Contains(blocks[key.name], place) {
			blocks[key.name] = append(blocks[key.name], place)
		}
		inner := join(path, key.name)
		if key.shape.form == formList {
			inner += "[]"
		}
		for _, v := range key.shape.blocks() {
			f.index(blocks, v.keys, inner)
		}
	}
}

// blocks returns the keys of a block, or of the items in a list or a map of blocks.
func (s shape) blocks() []variant {
	switch {
	case s.item != nil:
		return s.item.blocks()
	case s.variants != nil:
		return s.variants()
	default:
		return nil
	}
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

// mostPlaces is the most blocks that a hint names.
const mostPlaces = 6

// suggest says what to do about a key that the block does not have. A wrong guess is worse than none, since the
// user may follow it.
func (b *Block) suggest(key string, known Set) string {
	key = Shorten(key)
	var blocks []string
	if b.report.Hints != nil {
		blocks = b.report.Hints(key)
	}
	maxTypos := min(max((len(key)+1)/3, 1), 3)
	if len(blocks) > 0 {
		maxTypos = 1 // It is spelt like a real key, so it is more likely to be misplaced.
	}
	distance := func(k Key) int {
		return levenshtein.ComputeDistance(separators.Replace(key), separators.Replace(k.name))
	}
	nearest := slices.MinFunc(known, func(a, b Key) int { return distance(a) - distance(b) })
	lacksPrefix := slices.IndexFunc(known, func(k Key) bool { return strings.HasSuffix(k.name, "_"+key) })
	lacksSuffix := slices.IndexFunc(known, func(k Key) bool { return strings.HasPrefix(k.name, key+"_") })

	switch {
	case distance(nearest) <= maxTypos:
		return fmt.Sprintf("the nearest is %q", nearest.name)
	case lacksPrefix >= 0:
		return fmt.Sprintf("the nearest is %q", known[lacksPrefix].name)
	case slices.Contains(blocks, listIndex.ReplaceAllString(b.path, "[]")):
		return "it is for another type, so remove it"
	case len(blocks) > 0:
		return "it belongs in " + strings.Join(blocks[:min(len(blocks), mostPlaces)], " or ")
	case lacksSuffix >= 0:
		return fmt.Sprintf("the nearest is %q", known[lacksSuffix].name)
	default:
		return "remove it; docs/reference/keys.md lists the keys"
	}
}

var (
	separators = strings.NewReplacer("_", "", "-", "")
	listIndex  = regexp.MustCompile(`\[\d+\]`)
)
