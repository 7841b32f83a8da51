import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.JSONObject;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.client.producer.selector.SelectMessageQueueByHash;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.RPCHook;

/**
 * RocketMQ's classic client, driven by classic.go. Its arguments are a name server and a group. Each line of its
 * input is a request in JSON, which it answers with a line that begins with "= ".
 */
@SuppressWarnings("deprecation")
public class Classic implements TransactionListener {
    private static final int TIMEOUT_MILLIS = 60_000;

    private final TransactionMQProducer producer;
    private final DefaultMQPullConsumer consumer;

    public static void main(String[] args) {
        try {
            Classic classic = new Classic(args[0], args[1]);
            BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                System.out.println("= " + JSON.toJSONString(classic.serve(JSON.parseObject(line))));
            }
        } catch (Exception e) {
            e.printStackTrace();
        }
        Runtime.getRuntime().halt(0); // The client's threads would keep the process alive.
    }

    Classic(String nameServer, String group) throws Exception {
        RPCHook login = new AclClientRPCHook(new SessionCredentials("administrator", "development-only"));
        producer = new TransactionMQProducer(group, login);
        producer.setNamesrvAddr(nameServer);
        producer.setMqClientApiTimeout(TIMEOUT_MILLIS);
        producer.setSendMsgTimeout(TIMEOUT_MILLIS);
        producer.setTransactionListener(this);
        producer.start();
        consumer = new DefaultMQPullConsumer(group, login);
        consumer.setNamesrvAddr(nameServer);
        consumer.setMqClientApiTimeout(TIMEOUT_MILLIS);
        consumer.start();
    }

    private List<Map<String, Object>> serve(JSONObject request) throws Exception {
        String call = request.getString("Call");
        String topic = request.getString("Topic");
        if (call.equals("read")) {
            return read(topic);
        }
        List<Message> batch = new ArrayList<>();
        Message reused = new Message();
        for (JSONObject fields : request.getJSONArray("Messages").toJavaList(JSONObject.class)) {
            Message message = fill(call.equals("reuse") ? reused : new Message(), topic, fields);
            switch (call) {
                case "batch" -> batch.add(message);
                case "ordered" -> producer.send(message, new SelectMessageQueueByHash(), fields.getString("OrderBy"));
                case "commit" -> producer.sendMessageInTransaction(message, LocalTransactionState.COMMIT_MESSAGE);
                case "rollback" -> producer.sendMessageInTransaction(message, LocalTransactionState.ROLLBACK_MESSAGE);
                default -> producer.send(message);
            }
        }
        if (!batch.isEmpty()) {
            producer.send(batch);
        }
        return List.of();
    }

    private static Message fill(Message message, String topic, JSONObject fields) {
        message.setTopic(topic);
        message.setBody(fields.getString("Body").getBytes(StandardCharsets.UTF_8));
        message.setFlag(fields.getIntValue("Flag"));
        if (fields.getJSONObject("Properties") != null) {
            fields.getJSONObject("Properties").forEach((name, value) -> MessageAccessor.putProperty(message, name, (String) value));
        }
        return message;
    }

    private List<Map<String, Object>> read(String topic) throws Exception {
        List<Map<String, Object>> messages = new ArrayList<>();
        for (MessageQueue queue : new TreeSet<>(consumer.fetchSubscribeMessageQueues(topic))) {
            PullResult result = consumer.pull(queue, "*", 0, 32, TIMEOUT_MILLIS);
            while (result.getPullStatus() == PullStatus.FOUND) {
                for (MessageExt m : result.getMsgFoundList()) {
                    String body = new String(m.getBody(), StandardCharsets.UTF_8);
                    messages.add(Map.of("Body", body, "Properties", m.getProperties(), "Flag", m.getFlag(), "Queue", m.getQueueId()));
                }
                result = consumer.pull(queue, "*", result.getNextBeginOffset(), 32, TIMEOUT_MILLIS);
            }
        }
        return messages;
    }

    @Override
    public LocalTransactionState executeLocalTransaction(Message message, Object outcome) {
        return (LocalTransactionState) outcome;
    }

    @Override
    public LocalTransactionState checkLocalTransaction(MessageExt message) {
        return LocalTransactionState.UNKNOW;
    }
}
