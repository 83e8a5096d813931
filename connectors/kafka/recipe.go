package kafka

import (
	"path"
	"regexp"
	"slices"

	"streamctl/checkpoint/recipe"
)

// Selection implements recipe.Selector.
func (c *sourceConfig) Selection() recipe.Selection {
	if c.TopicPattern.Regexp == nil {
		return recipe.Selection{Include: c.Topics}
	}
	return recipe.Selection{Pattern: c.TopicPattern.String()}
}

// Selects implements recipe.Selector.
func (*sourceConfig) Selects(s recipe.Selection, topic string) bool {
	if s.Pattern == "" {
		return slices.Contains(s.Include, topic)
	}
	matches, err := regexp.MatchString(s.Pattern, topic)
	return matches && err == nil
}

// Suspects implements recipe.Selector.
func (*sourceConfig) Suspects(earlier recipe.Selection, splits []string) []string {
	topics := slices.Clone(earlier.Include)
	for _, split := range splits {
		topics = append(topics, path.Dir(split))
	}
	return topics
}
