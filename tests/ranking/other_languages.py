"""Model-labelled: what someone said, and a later request that depends on it.

The first eight of each language share a word with their request, and the last eight do not.
"""

PORTUGUESE = [
    ("Meu endereço de entrega é Rua das Flores 10", "Qual é o meu endereço?"),
    ("O meu cão chama-se Bolota e tem três anos", "Como se chama o meu cão?"),
    ("Trabalho como enfermeira no hospital de Braga", "Onde é que eu trabalho?"),
    ("A senha do cacifo é 5521", "Esqueci-me do número do cacifo"),
    ("Minha filha faz aniversário em março", "Quando é o aniversário dela?"),
    ("Comprei uma bicicleta azul no sábado", "De que cor é a bicicleta que comprei?"),
    ("Estou a estudar japonês à noite", "Que língua ando a estudar?"),
    ("A renda do apartamento subiu para 900 euros", "Quanto pago de renda?"),
    ("Tenho pavor de pássaros", "Que animal de estimação devo adotar?"),
    ("Não como carne nem peixe", "Sugere um prato para o jantar"),
    ("Fico enjoada em qualquer barco", "Vale a pena fazer um cruzeiro?"),
    ("Parti o joelho a jogar futebol", "Que exercícios posso fazer no ginásio?"),
    ("Detesto filmes de terror", "O que vejo hoje no cinema?"),
    ("Toco violino desde criança", "Que concerto de música me recomendas?"),
    ("O meu portátil só tem Linux", "Que programa instalo no computador?"),
    ("Deixei de beber álcool", "Que vinho levo para a festa?"),
]
GERMAN = [
    ("Meine Adresse ist Lindenstraße 10 in Kassel", "Wie lautet meine Adresse?"),
    ("Mein Hund heißt Bruno und ist drei Jahre alt", "Wie alt ist mein Hund?"),
    ("Ich arbeite als Pflegerin im Krankenhaus", "Wo arbeite ich?"),
    ("Der Code für den Spind ist 5521", "Ich habe die Nummer vom Spind vergessen"),
    ("Meine Tochter hat im März Geburtstag", "Wann ist ihr Geburtstag?"),
    ("Am Samstag habe ich ein blaues Fahrrad gekauft", "Welche Farbe hat mein Fahrrad?"),
    ("Abends lerne ich Japanisch", "Welche Sprache lerne ich?"),
    ("Die Miete ist auf 900 Euro gestiegen", "Wie viel Miete zahle ich?"),
    ("Ich habe panische Angst vor Vögeln", "Welches Haustier passt zu mir?"),
    ("Ich esse weder Fleisch noch Fisch", "Schlag mir ein Gericht zum Kochen vor"),
    ("Auf jedem Boot wird mir übel", "Lohnt sich eine Kreuzfahrt?"),
    ("Beim Fußball habe ich mir das Knie verletzt", "Welche Übungen kann ich im Studio machen?"),
    ("Ich hasse Horrorfilme", "Was soll ich heute im Kino sehen?"),
    ("Seit meiner Kindheit spiele ich Geige", "Welches Konzert empfiehlst du mir?"),
    ("Auf meinem Laptop läuft nur Linux", "Welches Programm soll ich installieren?"),
    ("Ich trinke keinen Alkohol mehr", "Welchen Wein bringe ich zur Feier mit?"),
]
CHINESE = [
    ("我的收货地址是长安路十号", "我的地址是什么？"),
    ("我的狗叫豆豆，今年三岁", "我的狗叫什么名字？"),
    ("我在医院工作，是一名护士", "我在哪里工作？"),
    ("储物柜的密码是5521", "我忘了储物柜的号码"),
    ("我女儿的生日在三月", "她的生日是什么时候？"),
    ("周六我买了一辆蓝色的自行车", "我的自行车是什么颜色？"),
    ("我晚上在学习日语", "我在学习哪种语言？"),
    ("房租涨到了九百元", "我每月交多少房租？"),
    ("我特别害怕鸟", "养什么宠物比较合适？"),
    ("我不吃肉也不吃鱼", "推荐一道菜吧"),
    ("我一坐船就头晕", "邮轮旅行值得去吗？"),
    ("踢足球时我的膝盖受伤了", "去健身可以做哪些运动？"),
    ("我讨厌恐怖片", "看什么电影好？"),
    ("我从小就拉小提琴", "有什么音乐会值得听？"),
    ("我的笔记本只有Linux", "电脑上该装什么软件？"),
    ("我已经戒酒了", "聚会带什么饮料？"),
]
SETS = {"Portuguese": PORTUGUESE, "German": GERMAN, "Chinese": CHINESE}
