import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/**
 * A bare forwarder on RocketMQ's classic client, as a baseline. Its arguments are a name server, a group and a buffer.
 * Each line of its input names a target, to which it copies the whole buffer. For each queue, one thread pulls while
 * another sends what has been pulled as one batch.
 */
@SuppressWarnings("deprecation")
public class Pump {
    private static final int BATCH = 512;

    interface Work {
        void run() throws Exception;
    }

    public static void main(String[] args) throws Exception {
        DefaultMQPullConsumer consumer = new DefaultMQPullConsumer(args[1]);
        consumer.setNamesrvAddr(args[0]);
        consumer.start();
        DefaultMQProducer producer = new DefaultMQProducer(args[1]);
        producer.setNamesrvAddr(args[0]);
        producer.setSendMsgTimeout(60_000);
        producer.start();

        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            String target = line;
            for (MessageQueue from : consumer.fetchSubscribeMessageQueues(args[2])) {
                BlockingQueue<MessageExt> pulled = new ArrayBlockingQueue<>(2 * BATCH);
                start(() -> pull(consumer, from, pulled));
                start(() -> send(consumer, producer, from, pulled, target));
            }
        }
        Runtime.getRuntime().halt(0); // The client's threads would keep the process alive.
    }

    private static void start(Work work) {
        new Thread(() -> {
            try {
                work.run();
            } catch (Exception e) {
                e.printStackTrace();
                Runtime.getRuntime().halt(1);
            }
        }).start();
    }

    private static void pull(DefaultMQPullConsumer consumer, MessageQueue from, BlockingQueue<MessageExt> pulled) throws Exception {
        PullResult result = consumer.pull(from, "*", 0, 32);
        while (result.getPullStatus() == PullStatus.FOUND) {
            for (MessageExt m : result.getMsgFoundList()) {
                pulled.put(m);
            }
            result = consumer.pull(from, "*", result.getNextBeginOffset(), 32);
        }
    }

    private static void send(
        DefaultMQPullConsumer consumer, DefaultMQProducer producer, MessageQueue from, BlockingQueue<MessageExt> pulled, String target
    ) throws Exception {
        while (true) {
            List<MessageExt> originals = new ArrayList<>(List.of(pulled.take()));
            pulled.drainTo(originals, BATCH - 1);
            List<Message> copies = new ArrayList<>();
            for (MessageExt m : originals) {
                Message copy = new Message(target, m.getTags(), m.getKeys(), m.getBody());
                for (String name : List.of("tenant", "TRACE_CONTEXT")) {
                    copy.getProperties().put(name, m.getProperty(name));
                }
                copies.add(copy);
            }
            producer.send(copies, new MessageQueue(target, from.getBrokerName(), from.getQueueId()));
            consumer.updateConsumeOffset(from, originals.get(originals.size() - 1).getQueueOffset() + 1);
        }
    }
}
