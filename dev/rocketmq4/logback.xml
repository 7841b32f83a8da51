<!-- RocketMQ 4's jars have no settings for its log, and its programs do not start without. -->
<configuration>
  <appender name="console" class="ch.qos.logback.core.ConsoleAppender">
    <encoder>
      <pattern>%d %p %t - %m%n</pattern>
    </encoder>
  </appender>
  <logger name="RocketmqNamesrv" level="INFO"/>
  <root level="WARN">
    <appender-ref ref="console"/>
  </root>
</configuration>
