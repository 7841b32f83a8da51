//go:build race

package rocketmq

const raceDetector = true
